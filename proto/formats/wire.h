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

static inline uint64_t wire_varint(struct cursor *cursor)
{
	const uint8_t *at = cursor->position;

	if (cursor_left(cursor) >= 2 && !(at[0] & at[1] & 0x80)) {
		cursor->position += 1 + (at[0] >> 7);
		return at[0] & 0x80 ? (at[0] & 0x7f) | at[1] << 7 : at[0];
	}
	return cursor_uleb(cursor);
}

/* Returns false at the end of @message, and after an error. */
static inline bool wire_next(struct cursor *message, struct wire_field *field)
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
static inline bool wire_numbers(struct cursor message, uint64_t *values, size_t count)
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
static inline bool wire_repeated(struct wire_field field, struct u64_vector *out)
{
	if (field.type == WIRE_VARINT) {
		vector_push(out, field.value);
		return true;
	}
	vector_reserve(out, out->count + cursor_left(&field.bytes));
	while (cursor_left(&field.bytes))
		out->items[out->count++] = wire_varint(&field.bytes);
	return !field.bytes.failed;
}
