/*
 * Writes protobuf's wire format in one pass. protobuf-c goes through a message's description twice
 * for each level of nesting, which was most of the time that encoding a window took.
 */
#pragma once

#include "proto/formats/wire.h"

#define MAX_VARINT_SIZE 10

WIRE_INLINE uint8_t *varint_store(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = value | 0x80;
	*at++ = value;
	return at;
}

WIRE_INLINE void wire_put_varint(struct buffer *out, uint64_t value)
{
	vector_reserve(out, out->count + MAX_VARINT_SIZE);
	out->count = varint_store(out->items + out->count, value) - out->items;
}

/* Zero is the default, and is left out. */
WIRE_INLINE void wire_put_number(struct buffer *out, uint32_t field, uint64_t value)
{
	if (!value)
		return;
	wire_put_varint(out, field << 3 | WIRE_VARINT);
	wire_put_varint(out, value);
}

static inline void wire_put_bytes(struct buffer *out, uint32_t field, const void *data, size_t size)
{
	wire_put_varint(out, field << 3 | WIRE_BYTES);
	wire_put_varint(out, size);
	buffer_append(out, data, size);
}

/* Begins a message or a packed list, with one byte for its size. Give the result to wire_end(). */
WIRE_INLINE size_t wire_begin(struct buffer *out, uint32_t field)
{
	wire_put_varint(out, field << 3 | WIRE_BYTES);
	wire_put_varint(out, 0);
	return out->count;
}

static inline void wire_end(struct buffer *out, size_t start)
{
	uint8_t size[MAX_VARINT_SIZE];
	size_t more = varint_store(size, out->count - start) - size - 1;

	if (more) {
		vector_reserve(out, out->count + more);
		memmove(out->items + start + more, out->items + start, out->count - start);
		memcpy(out->items + start, size + 1, more);
		out->count += more;
	}
	out->items[start - 1] = size[0];
}
