/*
 * Gives each distinct byte string a dense number, counted from 0 in order of arrival. A zeroed
 * interner is empty. Structs used as keys must have no padding.
 */
#pragma once

#include "base/vector.h"

struct interner_entry {
	size_t offset;
	uint32_t size;
	uint32_t hash;
};

struct interner {
	struct buffer bytes;
	VECTOR(struct interner_entry) entries;
	uint32_t *slots; /* id + 1, or 0 */
	size_t slot_count;
};

/* Byte strings that are added together. A zeroed batch is empty. */
struct interner_batch {
	struct buffer bytes;
	VECTOR(struct interner_entry) entries;
};

#define INTERNER_MISSING UINT32_MAX

void interner_deinit(struct interner *interner);

/* Makes room for @count strings of about @size bytes in all, which saves growing in steps. */
void interner_reserve(struct interner *interner, size_t count, size_t size);

/* @data must not point into this interner. */
uint32_t interner_add(struct interner *interner, const void *data, size_t size);

/* Adds string @id of another interner, without hashing it again. */
uint32_t interner_copy(struct interner *interner, const struct interner *from, uint32_t id);

void interner_batch_deinit(struct interner_batch *batch);
void interner_batch_push(struct interner_batch *batch, const void *data, size_t size);

/*
 * Does as interner_add() for each, and empties @batch. In a table that is larger than the caches,
 * it is several times quicker, because the waits for memory overlap.
 */
void interner_add_batch(struct interner *interner, struct interner_batch *batch, uint32_t *ret);

/* Returns INTERNER_MISSING for what was never added. */
uint32_t interner_find(const struct interner *interner, const void *data, size_t size);

size_t interner_memory(const struct interner *interner);

static inline uint32_t interner_add_string(struct interner *interner, const char *text)
{
	return interner_add(interner, text, strlen(text));
}

static inline uint32_t interner_count(const struct interner *interner)
{
	return interner->entries.count;
}

/* Aligned to 8 bytes and followed by a zero byte. Valid until the next addition. */
static inline const void *interner_get(const struct interner *interner, uint32_t id)
{
	return interner->bytes.items + interner->entries.items[id].offset;
}

static inline size_t interner_size(const struct interner *interner, uint32_t id)
{
	return interner->entries.items[id].size;
}
