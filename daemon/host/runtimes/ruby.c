/* Names are those that backtraces have from Ruby 3.4, such as "block in Class#method". */
#include "daemon/host/runtimes/function.h"

/* The index's head counts the entries so far for each word: 7 bits for each, 9 to an item. */
#define HEAD_BITS 7
#define HEAD_WORDS_PER_ITEM 9

/* A block has counts, and then a bit for each word at which an entry starts. */
#define BLOCK_COUNTS_SIZE 16

static void part_append(struct buffer *out, struct cursor part)
{
	buffer_append(out, part.position, cursor_left(&part));
}

/* A class inside an anonymous one has a name such as "#<Class:0x00007f>::Inner". */
static void name_make(const struct function_parts *parts, struct buffer *out)
{
	struct cursor label = parts->bytes[PART_NAME], owner = parts->bytes[PART_OWNER];
	struct cursor base =
		parts->bytes[PART_BASE_NAME].failed ? label : parts->bytes[PART_BASE_NAME];
	size_t size = cursor_left(&base), prefix = cursor_left(&label) - size;

	if (size && size <= cursor_left(&label) && cursor_left(&owner) && *owner.position != '#' &&
	    memcmp(label.position + prefix, base.position, size) == 0) {
		part_append(out, cursor_slice(&label, prefix));
		part_append(out, owner);
		vector_push(out, parts->details[PART_OWNER] == OWNER_IS_SINGLETON ? '.' : '#');
	}
	part_append(out, label);
}

static void entry_take(struct cursor *entries, uint64_t position, struct line_rows *rows)
{
	struct cursor entry = cursor_slice(entries, CRUBY_LINE_ENTRY_SIZE);

	line_rows_add(rows, position, cursor_int(&entry, 4));
}

static void lines_make(struct cursor entries, struct cursor index, uint64_t words,
		       struct line_rows *rows)
{
	uint64_t position = 0, taken = 0, item = 0;

	for (; position < MIN(words, CRUBY_INDEX_HEAD_WORDS); position++, item >>= HEAD_BITS) {
		if (position % HEAD_WORDS_PER_ITEM == 0)
			item = cursor_u64(&index);
		if (index.failed)
			break;
		for (; taken < item % (1 << HEAD_BITS); taken++)
			entry_take(&entries, position, rows);
	}
	for (; position < words && cursor_left(&index) >= 8 && !entries.failed; position += 64) {
		if ((position - CRUBY_INDEX_HEAD_WORDS) % CRUBY_INDEX_BLOCK_WORDS == 0)
			cursor_bytes(&index, BLOCK_COUNTS_SIZE);
		for (item = cursor_u64(&index); item; item &= item - 1)
			entry_take(&entries, position + __builtin_ctzl(item), rows);
		if (index.failed)
			break;
	}
	line_rows_add(rows, position, 0);
}

void ruby_describe(const struct function_parts *parts, struct function_text *text)
{
	struct cursor entries = parts->bytes[PART_LINES];

	name_make(parts, &text->name);
	part_append(&text->file, parts->bytes[PART_FILE]);
	if (cursor_left(&entries) == CRUBY_LINE_ENTRY_SIZE)
		entry_take(&entries, 0, &text->lines);
	else
		lines_make(entries, parts->bytes[PART_LINE_INDEX], parts->details[PART_LINE_INDEX],
			   &text->lines);
}
