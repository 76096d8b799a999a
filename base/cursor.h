/*
 * The bounds-checked reader behind every parser of little-endian binary data. A read past the end
 * gives zeros and sets @failed for good, so a parser checks once after a group of reads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *position;
	const uint8_t *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	if (!data)
		return (struct cursor){ .failed = true };
	return (struct cursor){ .position = data, .end = (const uint8_t *)data + size };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->position;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->position = cursor->end;
	cursor->failed = true;
}

/* Consumes @size bytes and returns them, or NULL. */
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->position;

	if (cursor->failed || size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return NULL;
	}
	cursor->position += size;
	return bytes;
}

/* Consumes @size bytes and returns a cursor over them. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	return cursor_over(cursor_bytes(cursor, size), size);
}

/* A copy of @cursor that is @offset bytes further on. */
static inline struct cursor cursor_at(struct cursor cursor, uint64_t offset)
{
	cursor_bytes(&cursor, offset);
	return cursor;
}

/* An unsigned integer of @size bytes, at most 8. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor_bytes(cursor, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

/* A signed integer of 1 to 8 bytes. */
static inline int64_t cursor_int(struct cursor *cursor, size_t size)
{
	unsigned int spare = 64 - 8 * size;

	return (int64_t)(cursor_uint(cursor, size) << spare) >> spare;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return cursor_uint(cursor, 1);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return cursor_uint(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_uint(cursor, 8);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	return (int64_t)cursor_leb128(cursor, true);
}

/* A terminated string; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *end =
		cursor->failed ? NULL : memchr(cursor->position, 0, cursor_left(cursor));

	if (!end) {
		cursor_fail(cursor);
		return "";
	}
	return (const char *)cursor_bytes(cursor, end + 1 - cursor->position);
}
