/*
 * Reads protobuf's wire format in place. protobuf-c allocates each nested message, which makes an
 * hour of history several times slower to read.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_BYTES = 2,
	WIRE_32_BITS = 5,
};

struct wire_field {
	uint64_t number;
	enum wire_type type;
	uint64_t value;
	struct cursor bytes; /* a failed cursor, unless the type is WIRE_BYTES */
};

/* Inlined, a message's cursor stays in registers. That halves the time of reading fields. */
#define WIRE_INLINE static inline __attribute__((always_inline))

WIRE_INLINE uint64_t wire_varint(struct cursor *cursor)
{
	const uint8_t *at = cursor->position;
	struct cursor copy;
	uint64_t value;

	if (cursor_left(cursor) >= 1 && !(at[0] & 0x80)) {
		cursor->position++;
		return at[0];
	}
	if (cursor_left(cursor) >= 3 && !(at[1] & at[2] & 0x80)) {
		uint64_t has_third = at[1] >> 7;

		cursor->position += 2 + has_third;
		return (at[0] & 0x7f) | (at[1] & 0x7f) << 7 | (at[2] * has_third) << 14;
	}
	copy = *cursor;
	value = cursor_uleb(&copy);
	*cursor = copy;
	return value;
}

/* Returns false at the end of @message, and after an error. */
WIRE_INLINE bool wire_next(struct cursor *message, struct wire_field *field)
{
	uint64_t key;

	if (!cursor_left(message))
		return false;
	key = wire_varint(message);
	*field = (struct wire_field){ .number = key >> 3, .type = key & 7, .bytes.failed = true };
	if (field->type == WIRE_VARINT)
		field->value = wire_varint(message);
	else if (field->type == WIRE_BYTES)
		field->bytes = cursor_slice(message, wire_varint(message));
	else if (field->type == WIRE_64_BITS || field->type == WIRE_32_BITS)
		cursor_bytes(message, field->type == WIRE_64_BITS ? 8 : 4);
	else
		cursor_fail(message);
	if (!field->number)
		cursor_fail(message);
	return !message->failed;
}

/* Sets @values[N] to the varint field N, for N below @count. Returns whether @message is valid. */
WIRE_INLINE bool wire_numbers(struct cursor message, uint64_t *values, size_t count)
{
	memset(values, 0, count * sizeof(*values));
	for (struct wire_field field; wire_next(&message, &field);) {
		if (field.number >= count)
			continue;
		if (field.type != WIRE_VARINT)
			return false;
		values[field.number] = field.value;
	}
	return !message.failed;
}

/* Appends the numbers of a repeated field, packed or not. Returns whether they are valid. */
WIRE_INLINE bool wire_repeated(struct wire_field field, struct u64_vector *out)
{
	uint64_t *next;

	if (field.type == WIRE_VARINT) {
		vector_push(out, field.value);
		return true;
	}
	vector_reserve(out, out->count + cursor_left(&field.bytes));
	for (next = out->items + out->count; cursor_left(&field.bytes); next++)
		*next = wire_varint(&field.bytes);
	out->count = next - out->items;
	return !field.bytes.failed;
}
