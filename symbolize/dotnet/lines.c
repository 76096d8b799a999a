#include "symbolize/dotnet/lines.h"

#include "bpf/abi/runtime.h"

#define MAX_PATH_PARTS 256
#define MAX_BOUNDS 65536

/* The JIT adds 3 to an offset in IL, and these take the places before. */
enum {
	IL_EPILOGUE,
	IL_PROLOGUE,
	IL_NONE,
	IL_BIAS,
};

#define FIRST_WITH_PACKED_BOUNDS RUNTIME_VERSION(10, 0)
#define PACKED_IS_CALL 1
#define NIBBLES_IS_CALL 0x10

/* A document's name is a separator, and the blobs that it joins. */
static void document_append(const struct metadata *pdb, uint32_t document, struct buffer *file)
{
	struct cursor parts = metadata_blob(pdb, metadata_cell(pdb, TABLE_DOCUMENTS, document, 0));
	uint8_t separator = cursor_u8(&parts);

	for (size_t i = 0; i < MAX_PATH_PARTS && cursor_left(&parts); i++) {
		struct cursor part = metadata_blob(pdb, metadata_unsigned(&parts));

		if (file->count + cursor_left(&part) >= MAX_PART_CHARACTERS)
			return;
		if (i && separator)
			vector_push(file, separator);
		if (cursor_left(&part))
			buffer_append(file, part.position, cursor_left(&part));
	}
}

void pdb_lines_read(const struct metadata *pdb, uint32_t method, struct buffer *file,
		    struct offset_lines *lines)
{
	struct cursor points =
		metadata_blob(pdb, metadata_cell(pdb, TABLE_METHOD_LINES, method, 1));
	uint32_t document = metadata_cell(pdb, TABLE_METHOD_LINES, method, 0), shown = 0;
	uint32_t offset = 0, line = 0;

	metadata_unsigned(&points);
	document = document ?: metadata_unsigned(&points);
	for (size_t i = 0; i < MAX_METHOD_LINES && cursor_left(&points); i++) {
		uint32_t advance = metadata_unsigned(&points), height, width;

		if (i && !advance) {
			document = metadata_unsigned(&points);
			continue;
		}
		offset += advance;
		height = metadata_unsigned(&points);
		width = metadata_unsigned(&points);
		/* A hidden point has no extent. As in a stack trace, the line before it holds. */
		if (!height && !width)
			continue;
		line += lines->count ? (uint32_t)metadata_signed(&points) :
				       metadata_unsigned(&points);
		metadata_unsigned(&points);
		shown = shown ?: document;
		vector_push(lines, (struct offset_line){ offset, document == shown ? line : 0 });
	}
	if (lines->count && cursor_left(&points))
		vector_last(lines)->line = 0;
	document_append(pdb, shown, file);
}

/* Bits come from the lowest of each byte. */
struct bit_reader {
	struct cursor bytes;
	uint64_t bits;
	uint32_t count;
};

/* @count is at most 32. */
static uint32_t bits_read(struct bit_reader *reader, uint32_t count)
{
	uint64_t value;

	for (; reader->count < count; reader->count += 8)
		reader->bits |= (uint64_t)cursor_u8(&reader->bytes) << reader->count;
	value = reader->bits & ((1UL << count) - 1);
	reader->bits >>= count;
	reader->count -= count;
	return value;
}

/* Each nibble has three bits of the number, from the highest, and one that says more follow. */
static uint32_t nibbles_read(struct bit_reader *reader)
{
	uint32_t value = 0, nibble = 8;

	for (size_t i = 0; i < 11 && nibble & 8; i++) {
		nibble = bits_read(reader, 4);
		value = value << 3 | (nibble & 7);
	}
	return value;
}

static uint32_t line_find(const struct offset_lines *by_il, uint32_t biased)
{
	size_t count;

	if (biased == IL_NONE)
		return 0;
	if (biased < IL_BIAS)
		return (biased == IL_PROLOGUE ? by_il->items : vector_last(by_il))->line;
	count = vector_upper_bound(by_il, offset, biased - IL_BIAS);
	return by_il->items[count ? count - 1 : 0].line;
}

void code_lines_make(struct cursor bounds, uint32_t version, const struct offset_lines *by_il,
		     struct offset_lines *lines)
{
	struct bit_reader reader = { .bytes = bounds };
	bool is_packed = version >= FIRST_WITH_PACKED_BOUNDS;
	uint32_t size = nibbles_read(&reader), count, code_bits = 0, il_bits = 0, offset = 0;

	nibbles_read(&reader);
	reader =
		(struct bit_reader){ .bytes = cursor_slice(&reader.bytes,
							   MIN(size, cursor_left(&reader.bytes))) };
	count = nibbles_read(&reader);
	if (is_packed) {
		code_bits = nibbles_read(&reader) + 1;
		il_bits = nibbles_read(&reader) + 1;
		reader = (struct bit_reader){ .bytes = reader.bytes };
	}
	if (!by_il->count || code_bits > 32 || il_bits > 32 || count > MAX_BOUNDS)
		return;
	for (uint32_t i = 0; i < count && lines->count < MAX_METHOD_LINES; i++) {
		bool is_call = is_packed && bits_read(&reader, 2) & PACKED_IS_CALL;
		uint32_t advance =
			is_packed ? bits_read(&reader, code_bits) : nibbles_read(&reader);
		uint32_t line = line_find(by_il, is_packed ? bits_read(&reader, il_bits) :
							     nibbles_read(&reader));

		is_call |= !is_packed && nibbles_read(&reader) & NIBBLES_IS_CALL;
		if (reader.bytes.failed)
			break;
		offset += advance;
		/* A call has an entry of its own for debuggers, which stack traces pass over. */
		if (!is_call && (!lines->count || vector_last(lines)->line != line))
			vector_push(lines, (struct offset_line){ offset, line });
	}
	if (lines->count && (reader.bytes.failed || lines->count == MAX_METHOD_LINES))
		vector_last(lines)->line = 0;
}
