/* Names are in the class file's modified UTF-8, and lines in HotSpot's compressed table. */
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/runtimes/function.h"

#define LINES_END 0
#define LINES_ESCAPE 0xff

/* A character beyond U+FFFF is a pair of surrogates, of three bytes each. */
static void symbol_append(struct buffer *out, struct cursor symbol)
{
	while (cursor_left(&symbol)) {
		const uint8_t *bytes = symbol.position;

		if (cursor_left(&symbol) >= 6 && bytes[0] == 0xed && bytes[1] >> 4 == 0xa &&
		    bytes[3] == 0xed && bytes[4] >> 4 == 0xb) {
			text_append_point(out,
					  0x10000 + ((bytes[1] & 15) << 16 | (bytes[2] & 63) << 10 |
						     (bytes[4] & 15) << 6 | (bytes[5] & 63)));
			cursor_bytes(&symbol, 6);
		} else {
			vector_push(out, cursor_u8(&symbol) ?: '?');
		}
	}
}

/* The address of a hidden class and the number of a lambda differ from run to run. */
static void class_append(struct buffer *out, struct cursor symbol)
{
	char *name, *end;

	symbol_append(out, symbol);
	name = buffer_string(out);
	end = strstr(name, "$$Lambda");
	if (end && strchr("$+/", end[strlen("$$Lambda")]))
		end += strlen("$$Lambda");
	else
		end = strstr(name, "+0x");
	out->count = end ? (size_t)(end - name) : out->count;
	vector_foreach(letter, out)
		if (*letter == '/')
			*letter = '.';
}

static int64_t change_read(struct cursor *table, uint32_t major)
{
	uint32_t sum = 0;

	for (uint32_t i = 0; java_integer_add(&sum, i, cursor_u8(table), major); i++)
		;
	return sum & 1 ? -(int64_t)(sum >> 1) - 1 : sum >> 1;
}

struct line_entry {
	uint32_t position;
	uint32_t order;
	int64_t line;
};

static int entry_compare(const void *a, const void *b)
{
	const struct line_entry *first = a, *second = b;

	return COMPARE(first->position, second->position) ?: COMPARE(first->order, second->order);
}

/*
 * The entries need not be in order. Of several for one bytecode, HotSpot takes the first there, and
 * the last for the bytecodes that follow.
 */
static void lines_read(struct cursor table, uint32_t major, struct function_text *text)
{
	_cleanup_(vector_freep) VECTOR(struct line_entry) entries = {};
	int64_t position = 0, line = 0;

	for (uint8_t byte; (byte = cursor_u8(&table)) != LINES_END;) {
		position += byte == LINES_ESCAPE ? change_read(&table, major) : byte >> 3;
		line += byte == LINES_ESCAPE ? change_read(&table, major) : byte & 7;
		if (table.failed || position < 0 || position > UINT16_MAX ||
		    entries.count > MAX_LINE_ROWS)
			break;
		vector_push(&entries, (struct line_entry){ position, entries.count, line });
	}
	if (entries.count)
		text->first_line = (int32_t)entries.items[0].line;
	vector_sort(&entries, entry_compare);
	vector_foreach(entry, &entries) {
		bool is_repeated = entry > entries.items && entry[-1].position == entry->position;

		line_rows_add(&text->lines, entry->position + is_repeated, entry->line);
	}
}

/* A stub's name comes with whatever follows it in memory. */
void java_describe(const struct function_parts *parts, struct function_text *text)
{
	struct cursor stub = parts->bytes[PART_BASE_NAME];

	if (!parts->bytes[PART_NAME].failed && !parts->bytes[PART_OWNER].failed) {
		class_append(&text->name, parts->bytes[PART_OWNER]);
		vector_push(&text->name, '.');
		symbol_append(&text->name, parts->bytes[PART_NAME]);
		symbol_append(&text->file, parts->bytes[PART_FILE]);
		lines_read(parts->bytes[PART_LINES], parts->version >> 8, text);
	} else if (!stub.failed) {
		buffer_append(&text->name, stub.position,
			      strnlen((const char *)stub.position, cursor_left(&stub)));
	}
}
