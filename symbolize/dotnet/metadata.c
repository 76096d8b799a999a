#include "symbolize/dotnet/metadata.h"

#include "base/text.h"

#define METADATA_MAGIC 0x424a5342
#define MAX_STREAMS 16
#define MAX_STRING_SIZE 1024
#define HAS_EXTRA_WORD 0x40

/* What a column holds. Between END and U16 are ROW() of each table. */
enum column {
	END,
	U16 = METADATA_TABLES + 1,
	U32,
	/* In the order of their bits among the sizes of the heaps. */
	STRING,
	GUID,
	BLOB,
	/* A row of one of several tables. */
	TYPE,
	CONSTANT_OWNER,
	ATTRIBUTE_OWNER,
	MARSHALLED,
	SECURED,
	MEMBER_OWNER,
	ASSOCIATION,
	METHOD,
	FORWARDED,
	IMPLEMENTATION,
	ATTRIBUTE_TYPE,
	SCOPE,
	COLUMN_KINDS,
};

#define ROW(table) ((table) + 1)
#define T(table) (1UL << (table))

static const struct {
	uint8_t tag_bits;
	uint64_t tables;
} choices[COLUMN_KINDS] = {
	[TYPE] = { 2, T(0x01) | T(0x02) | T(0x1b) },
	[CONSTANT_OWNER] = { 2, T(0x04) | T(0x08) | T(0x17) },
	[ATTRIBUTE_OWNER] = { 5, T(0x00) | T(0x01) | T(0x02) | T(0x04) | T(0x06) | T(0x08) |
					 T(0x09) | T(0x0a) | T(0x0e) | T(0x11) | T(0x14) | T(0x17) |
					 T(0x1a) | T(0x1b) | T(0x20) | T(0x23) | T(0x26) | T(0x27) |
					 T(0x28) | T(0x2a) | T(0x2b) | T(0x2c) },
	[MARSHALLED] = { 1, T(0x04) | T(0x08) },
	[SECURED] = { 2, T(0x02) | T(0x06) | T(0x20) },
	[MEMBER_OWNER] = { 3, T(0x01) | T(0x02) | T(0x06) | T(0x1a) | T(0x1b) },
	[ASSOCIATION] = { 1, T(0x14) | T(0x17) },
	[METHOD] = { 1, T(0x06) | T(0x0a) },
	[FORWARDED] = { 1, T(0x04) | T(0x06) },
	[IMPLEMENTATION] = { 2, T(0x23) | T(0x26) | T(0x27) },
	[ATTRIBUTE_TYPE] = { 3, T(0x06) | T(0x0a) },
	[SCOPE] = { 2, T(0x00) | T(0x01) | T(0x1a) | T(0x23) },
};

/* Tables follow one another, so each needs the sizes of all before it. See ECMA-335, II.22. */
static const uint8_t schema[METADATA_TABLES][METADATA_MAX_COLUMNS] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID },
	[0x01] = { SCOPE, STRING, STRING },
	[TABLE_TYPES] = { U32, STRING, STRING, TYPE, ROW(0x04), ROW(0x06) },
	[0x03] = { ROW(0x04) },
	[0x04] = { U16, STRING, BLOB },
	[TABLE_METHOD_POINTERS] = { ROW(0x06) },
	[TABLE_METHODS] = { U32, U16, U16, STRING, BLOB, ROW(0x08) },
	[0x07] = { ROW(0x08) },
	[0x08] = { U16, U16, STRING },
	[0x09] = { ROW(0x02), TYPE },
	[0x0a] = { MEMBER_OWNER, STRING, BLOB },
	[0x0b] = { U16, CONSTANT_OWNER, BLOB },
	[0x0c] = { ATTRIBUTE_OWNER, ATTRIBUTE_TYPE, BLOB },
	[0x0d] = { MARSHALLED, BLOB },
	[0x0e] = { U16, SECURED, BLOB },
	[0x0f] = { U16, U32, ROW(0x02) },
	[0x10] = { U32, ROW(0x04) },
	[0x11] = { BLOB },
	[0x12] = { ROW(0x02), ROW(0x14) },
	[0x13] = { ROW(0x14) },
	[0x14] = { U16, STRING, TYPE },
	[0x15] = { ROW(0x02), ROW(0x17) },
	[0x16] = { ROW(0x17) },
	[0x17] = { U16, STRING, BLOB },
	[0x18] = { U16, ROW(0x06), ASSOCIATION },
	[0x19] = { ROW(0x02), METHOD, METHOD },
	[0x1a] = { STRING },
	[0x1b] = { BLOB },
	[0x1c] = { U16, FORWARDED, STRING, ROW(0x1a) },
	[0x1d] = { U32, ROW(0x04) },
	[0x1e] = { U32, U32 },
	[0x1f] = { U32 },
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },
	[0x21] = { U32 },
	[0x22] = { U32, U32, U32 },
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB },
	[0x24] = { U32, ROW(0x23) },
	[0x25] = { U32, U32, U32, ROW(0x23) },
	[0x26] = { U32, STRING, BLOB },
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION },
	[0x28] = { U32, U32, STRING, IMPLEMENTATION },
	[TABLE_NESTED_TYPES] = { ROW(0x02), ROW(0x02) },
	[TABLE_DOCUMENTS] = { BLOB, GUID, BLOB, GUID },
	[TABLE_METHOD_LINES] = { ROW(TABLE_DOCUMENTS), BLOB },
};

static uint8_t column_size(const struct metadata *metadata, uint8_t column, uint8_t heap_sizes)
{
	uint64_t tables;

	if (column == END)
		return 0;
	if (column == U16 || column == U32)
		return column == U16 ? 2 : 4;
	if (column >= STRING && column <= BLOB)
		return heap_sizes >> (column - STRING) & 1 ? 4 : 2;
	tables = column < U16 ? T(column - 1) : choices[column].tables;
	for (size_t i = 0; i < METADATA_TABLES; i++)
		if (tables & T(i) && metadata->tables[i].count >> (16 - choices[column].tag_bits))
			return 4;
	return 2;
}

static void tables_read(struct metadata *metadata, struct cursor stream)
{
	uint8_t heap_sizes = cursor_u64(&stream) >> 48;
	uint64_t present = cursor_u64(&stream);

	cursor_u64(&stream);
	for (size_t i = 0; i < METADATA_TABLES; i++)
		metadata->tables[i].count = present & T(i) ? cursor_u32(&stream) : 0;
	if (heap_sizes & HAS_EXTRA_WORD)
		cursor_u32(&stream);
	for (size_t i = 0; i < METADATA_TABLES; i++) {
		struct metadata_table *table = &metadata->tables[i];

		for (size_t column = 0; column < METADATA_MAX_COLUMNS; column++)
			table->offsets[column + 1] =
				table->offsets[column] +
				column_size(metadata, schema[i][column], heap_sizes);
		if (table->count && schema[i][0] == END)
			cursor_fail(&stream);
		table->rows = cursor_slice(&stream, (uint64_t)table->count *
							    table->offsets[METADATA_MAX_COLUMNS]);
	}
}

bool metadata_init(struct metadata *metadata, struct cursor bytes)
{
	struct cursor at = bytes, none = cursor_over(NULL, 0), tables = none;
	size_t count;

	*metadata = (struct metadata){ .strings = none, .blobs = none, .pdb = none };
	if (cursor_u32(&at) != METADATA_MAGIC)
		return false;
	cursor_u64(&at);
	cursor_bytes(&at, cursor_u32(&at));
	count = cursor_u32(&at) >> 16;
	for (size_t i = 0; i < MIN(count, MAX_STREAMS); i++) {
		struct cursor stream = cursor_at(bytes, cursor_u32(&at));
		const char *name;

		stream = cursor_slice(&stream, cursor_u32(&at));
		name = cursor_string(&at);
		cursor_bytes(&at, 3 - strlen(name) % 4);
		if (text_equal(name, "#~") || text_equal(name, "#-"))
			tables = stream;
		else if (text_equal(name, "#Strings"))
			metadata->strings = stream;
		else if (text_equal(name, "#Blob"))
			metadata->blobs = stream;
		else if (text_equal(name, "#Pdb"))
			metadata->pdb = stream;
	}
	tables_read(metadata, tables);
	return !tables.failed;
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table_number number,
		       uint32_t row, uint32_t column)
{
	const struct metadata_table *table = &metadata->tables[number];
	struct cursor cell;

	if (!row || row > table->count)
		return 0;
	cell = cursor_at(table->rows, (row - 1UL) * table->offsets[METADATA_MAX_COLUMNS] +
					      table->offsets[column]);
	return cursor_uint(&cell, table->offsets[column + 1] - table->offsets[column]);
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table_number table,
			 uint32_t column, uint32_t value)
{
	uint32_t low = 0, high = metadata->tables[table].count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (metadata_cell(metadata, table, middle + 1, column) <= value)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const char *metadata_string(const struct metadata *metadata, uint32_t index)
{
	struct cursor text = cursor_at(metadata->strings, index);

	text = cursor_slice(&text, MIN(cursor_left(&text), MAX_STRING_SIZE + 1));
	return cursor_string(&text);
}

struct cursor metadata_blob(const struct metadata *metadata, uint32_t index)
{
	struct cursor blob = cursor_at(metadata->blobs, index);

	return cursor_slice(&blob, metadata_unsigned(&blob));
}

/* The first byte says whether the number has 7, 14 or 29 bits. */
static uint32_t compressed_read(struct cursor *blob, uint32_t *bits)
{
	uint32_t value = cursor_u8(blob);

	*bits = value < 0x80 ? 7 : value < 0xc0 ? 14 : 29;
	for (uint32_t i = 0; i < *bits / 8; i++)
		value = value << 8 | cursor_u8(blob);
	return value & ((1U << *bits) - 1);
}

uint32_t metadata_unsigned(struct cursor *blob)
{
	uint32_t bits;

	return compressed_read(blob, &bits);
}

int32_t metadata_signed(struct cursor *blob)
{
	uint32_t bits, value = compressed_read(blob, &bits);

	return (int32_t)(value >> 1) - (value & 1 ? 1 << (bits - 1) : 0);
}
