/* The formats of lines are those of CPython's Objects/lnotab_notes.txt and locations.md. */
#include "base/text.h"
#include "daemon/host/runtimes/function.h"

#define CODE_UNIT 2

/* In a table of locations, the high bit marks the first byte of each entry, which gives its form.
 */
enum location_form {
	FORM_SAME_LINE = 10, /* and the two after it are one and two lines on */
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NONE = 15,
};

/* Python keeps the bytes of a path that are not UTF-8 as lone surrogates. */
static void string_append(struct buffer *out, struct cursor characters, uint32_t width)
{
	while (width && width <= 4 && cursor_left(&characters) >= width) {
		uint32_t point = cursor_uint(&characters, width);

		if (point >= 0xdc80 && point <= 0xdcff)
			vector_push(out, point & 0xff);
		else
			text_append_point(out, point);
	}
}

static void lines_of_3_9(struct cursor table, int64_t line, struct line_rows *rows)
{
	/* Nothing says where the code ends, so a table of whole pieces may have been cut. */
	bool may_be_cut = cursor_left(&table) && cursor_left(&table) % PIECE_SIZE == 0;
	uint64_t position = 0;

	line_rows_add(rows, 0, line);
	while (cursor_left(&table) >= 2) {
		position += cursor_u8(&table);
		line += cursor_int(&table, 1);
		line_rows_add(rows, position, line);
	}
	if (may_be_cut)
		line_rows_add(rows, position, 0);
}

static void lines_of_3_10(struct cursor table, int64_t line, struct line_rows *rows)
{
	uint64_t position = 0;

	while (cursor_left(&table) >= 2) {
		uint8_t length = cursor_u8(&table);
		int64_t change = cursor_int(&table, 1);

		line += change == INT8_MIN ? 0 : change;
		line_rows_add(rows, position, change == INT8_MIN ? 0 : line);
		position += length;
	}
	line_rows_add(rows, position, 0);
}

/* Six bits to a byte, from the lowest, which is the sign. */
static int64_t change_read(struct cursor *table)
{
	uint64_t bits = 0;
	uint8_t byte = 64;

	for (unsigned int shift = 0; shift < 36 && byte & 64; shift += 6) {
		byte = cursor_u8(table);
		bits |= (uint64_t)(byte & 63) << shift;
	}
	return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

static void lines_of_locations(struct cursor table, int64_t line, struct line_rows *rows)
{
	uint64_t position = 0;

	while (cursor_left(&table)) {
		uint8_t first = cursor_u8(&table), form = first >> 3 & 15;

		if (!(first & 128))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += change_read(&table);
		else if (form > FORM_SAME_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_SAME_LINE;
		line_rows_add(rows, position, form == FORM_NONE || table.failed ? 0 : line);
		position += CODE_UNIT * ((first & 7) + 1UL);
	}
	line_rows_add(rows, position, 0);
}

void python_describe(const struct function_parts *parts, struct function_text *text)
{
	struct cursor table = parts->bytes[PART_LINES];

	string_append(&text->name, parts->bytes[PART_NAME], parts->details[PART_NAME]);
	string_append(&text->file, parts->bytes[PART_FILE], parts->details[PART_FILE]);
	if (table.failed)
		return;
	if (parts->version == RUNTIME_VERSION(3, 9))
		lines_of_3_9(table, parts->first_line, &text->lines);
	else if (parts->version == RUNTIME_VERSION(3, 10))
		lines_of_3_10(table, parts->first_line, &text->lines);
	else
		lines_of_locations(table, parts->first_line, &text->lines);
}
