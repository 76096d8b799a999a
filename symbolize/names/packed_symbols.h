/* Symbols in compressed blocks. The kernel has 100,000, which would be a fifth of all memory. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

struct symbol_block {
	uint64_t address; /* of its first symbol */
	uint32_t position;
	uint32_t size;
	uint32_t plain_size;
};

/* A zeroed table is empty. */
struct packed_symbols {
	VECTOR(struct symbol_block) blocks;
	struct buffer bytes;
	struct buffer plain; /* of one block */
	size_t unpacked;     /* that block's number, plus one */

	struct libdeflate_compressor *compressor; /* while symbols are added */
	uint64_t last_address;
};

void packed_symbols_deinit(struct packed_symbols *symbols);

/* Addresses ascend. After the last, call packed_symbols_end(). */
void packed_symbols_add(struct packed_symbols *symbols, uint64_t address, const char *name);
void packed_symbols_end(struct packed_symbols *symbols);

void packed_symbols_encode(const struct packed_symbols *symbols, struct buffer *out);

/* @data may be any bytes. Returns false, with @symbols still empty, unless they are a table. */
bool packed_symbols_decode(struct cursor data, struct packed_symbols *symbols);

struct packed_symbol {
	const char *name; /* valid until the next call */
	uint64_t start;
	uint64_t end; /* where the next symbol is, or UINT64_MAX */
};

/* The last symbol at or below @address, or else one called "". Ask in order, to be quick. */
struct packed_symbol packed_symbols_find(struct packed_symbols *symbols, uint64_t address);
