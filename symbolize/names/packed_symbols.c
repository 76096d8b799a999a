/* A block has, for each symbol, its distance from the one before and its name. */
#include "symbolize/names/packed_symbols.h"

#include <libdeflate.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/macros.h"

#define PLAIN_BLOCK_SIZE (2 * KIB)

/* A block ends with the name that has filled it. */
#define MAX_PLAIN_SIZE (2 * PLAIN_BLOCK_SIZE)

void packed_symbols_deinit(struct packed_symbols *symbols)
{
	vector_free(&symbols->blocks);
	vector_free(&symbols->bytes);
	vector_free(&symbols->plain);
	*symbols = (struct packed_symbols){};
}

static void block_end(struct packed_symbols *symbols)
{
	struct buffer *bytes = &symbols->bytes, *plain = &symbols->plain;
	struct symbol_block *block;
	size_t room;

	if (!plain->count)
		return;
	if (!symbols->compressor)
		symbols->compressor = xchecked(libdeflate_alloc_compressor(1));
	room = libdeflate_deflate_compress_bound(symbols->compressor, plain->count);
	vector_reserve(bytes, bytes->count + room);
	block = vector_last(&symbols->blocks);
	block->position = bytes->count;
	block->plain_size = plain->count;
	block->size = libdeflate_deflate_compress(symbols->compressor, plain->items, plain->count,
						  bytes->items + bytes->count, room);
	bytes->count += block->size;
	plain->count = 0;
}

void packed_symbols_add(struct packed_symbols *symbols, uint64_t address, const char *name)
{
	if (symbols->plain.count > PLAIN_BLOCK_SIZE || address - symbols->last_address > UINT16_MAX)
		block_end(symbols);
	if (!symbols->plain.count) {
		vector_push(&symbols->blocks, (struct symbol_block){ .address = address });
		symbols->last_address = address;
	}
	buffer_append(&symbols->plain, &(uint16_t){ address - symbols->last_address },
		      sizeof(uint16_t));
	buffer_append(&symbols->plain, name, strlen(name) + 1);
	symbols->last_address = address;
}

void packed_symbols_end(struct packed_symbols *symbols)
{
	block_end(symbols);
	libdeflate_free_compressor(TAKE_PTR(symbols->compressor));
}

void packed_symbols_encode(const struct packed_symbols *symbols, struct buffer *out)
{
	vector_foreach(block, &symbols->blocks) {
		buffer_append(out, &block->address, sizeof(block->address));
		buffer_append(out, &block->plain_size, sizeof(block->plain_size));
		buffer_append(out, &block->size, sizeof(block->size));
		buffer_append(out, symbols->bytes.items + block->position, block->size);
	}
}

bool packed_symbols_decode(struct cursor data, struct packed_symbols *symbols)
{
	vector_reserve(&symbols->bytes, cursor_left(&data));
	do {
		struct symbol_block block = { .address = cursor_u64(&data),
					      .position = symbols->bytes.count };
		const uint8_t *bytes;

		block.plain_size = cursor_u32(&data);
		block.size = cursor_u32(&data);
		bytes = cursor_bytes(&data, block.size);
		if (!bytes || block.plain_size > MAX_PLAIN_SIZE) {
			packed_symbols_deinit(symbols);
			return false;
		}
		vector_push(&symbols->blocks, block);
		buffer_append(&symbols->bytes, bytes, block.size);
	} while (cursor_left(&data));
	return true;
}

static void block_unpack(struct packed_symbols *symbols, const struct symbol_block *block)
{
	struct libdeflate_decompressor *state = xchecked(libdeflate_alloc_decompressor());

	vector_reserve(&symbols->plain, block->plain_size);
	if (libdeflate_deflate_decompress(state, symbols->bytes.items + block->position,
					  block->size, symbols->plain.items, block->plain_size,
					  NULL))
		memset(symbols->plain.items, 0, block->plain_size);
	libdeflate_free_decompressor(state);
}

struct packed_symbol packed_symbols_find(struct packed_symbols *symbols, uint64_t address)
{
	size_t count = vector_upper_bound(&symbols->blocks, address, address);
	struct packed_symbol found = { .name = "",
				       .end = count < symbols->blocks.count ?
						      symbols->blocks.items[count].address :
						      UINT64_MAX };
	const struct symbol_block *block;
	struct cursor plain;

	if (!count)
		return found;
	block = &symbols->blocks.items[count - 1];
	if (symbols->unpacked != count)
		block_unpack(symbols, block);
	symbols->unpacked = count;
	plain = cursor_over(symbols->plain.items, block->plain_size);
	for (uint64_t at = block->address; cursor_left(&plain); found.start = at) {
		at += cursor_uint(&plain, sizeof(uint16_t));
		if (at > address) {
			found.end = at;
			break;
		}
		found.name = cursor_string(&plain);
	}
	return found;
}
