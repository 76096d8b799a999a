#include "base/interner.h"

#include "base/alloc.h"
#include "base/hash.h"

#define ALIGNMENT ((size_t)8)
#define STRIDE ((size_t)8)

void interner_deinit(struct interner *interner)
{
	vector_free(&interner->bytes);
	vector_free(&interner->entries);
	free(interner->slots);
	*interner = (struct interner){};
}

static uint32_t *find_slot(const struct interner *interner, const void *data, size_t size,
			   uint32_t hash)
{
	for (size_t index = hash;; index++) {
		uint32_t *slot = &interner->slots[index & (interner->slot_count - 1)];
		const struct interner_entry *entry;

		if (!*slot)
			return slot;
		entry = &interner->entries.items[*slot - 1];
		if (entry->hash == hash && entry->size == size &&
		    (!size || memcmp(interner_get(interner, *slot - 1), data, size) == 0))
			return slot;
	}
}

static void grow_slots(struct interner *interner, size_t count)
{
	free(interner->slots);
	while (count * 2 >= interner->slot_count)
		interner->slot_count = MAX(interner->slot_count * 2, 32);
	interner->slots = xcalloc(interner->slot_count, sizeof(*interner->slots));
	for (uint32_t id = 0; id < interner_count(interner); id++) {
		size_t index = interner->entries.items[id].hash;

		while (interner->slots[index & (interner->slot_count - 1)])
			index++;
		interner->slots[index & (interner->slot_count - 1)] = id + 1;
	}
}

void interner_reserve(struct interner *interner, size_t count, size_t size)
{
	vector_reserve(&interner->entries, count);
	vector_reserve(&interner->bytes, size + count * ALIGNMENT);
	if (count * 2 >= interner->slot_count)
		grow_slots(interner, count);
}

static uint32_t add_hashed(struct interner *interner, const void *data, size_t size, uint32_t hash)
{
	uint32_t *slot;

	if (interner->entries.count * 2 >= interner->slot_count)
		grow_slots(interner, interner->entries.count);
	slot = find_slot(interner, data, size, hash);
	if (!*slot) {
		struct buffer *bytes = &interner->bytes;
		size_t start = bytes->count;

		vector_push(&interner->entries,
			    (struct interner_entry){ .offset = start, .size = size, .hash = hash });
		bytes->count += ROUND_UP(size + 1, ALIGNMENT);
		vector_reserve(bytes, bytes->count);
		memset(bytes->items + bytes->count - ALIGNMENT, 0, ALIGNMENT);
		if (size)
			memcpy(bytes->items + start, data, size);
		*slot = interner_count(interner);
	}
	return *slot - 1;
}

uint32_t interner_add(struct interner *interner, const void *data, size_t size)
{
	return add_hashed(interner, data, size, hash_bytes(data, size));
}

uint32_t interner_copy(struct interner *interner, const struct interner *from, uint32_t id)
{
	return add_hashed(interner, interner_get(from, id), interner_size(from, id),
			  from->entries.items[id].hash);
}

void interner_batch_deinit(struct interner_batch *batch)
{
	vector_free(&batch->bytes);
	vector_free(&batch->entries);
}

void interner_batch_push(struct interner_batch *batch, const void *data, size_t size)
{
	vector_push(&batch->entries, (struct interner_entry){ .offset = batch->bytes.count,
							      .size = size,
							      .hash = hash_bytes(data, size) });
	buffer_append(&batch->bytes, data, size);
}

static const uint32_t *first_slot(const struct interner *interner, uint32_t hash)
{
	return &interner->slots[hash & (interner->slot_count - 1)];
}

/*
 * A lookup goes from a slot to an entry to its bytes. Each step is prefetched STRIDE keys earlier.
 */
void interner_add_batch(struct interner *interner, struct interner_batch *batch, uint32_t *ret)
{
	const struct interner_entry *keys = batch->entries.items;
	size_t count = batch->entries.count;

	vector_reserve(&batch->bytes, 1);
	for (size_t i = 0; i < count; i++) {
		uint32_t id;

		ret[i] = add_hashed(interner, batch->bytes.items + keys[i].offset, keys[i].size,
				    keys[i].hash);
		if (i + 3 * STRIDE >= count)
			continue;
		__builtin_prefetch(first_slot(interner, keys[i + 3 * STRIDE].hash));
		if ((id = *first_slot(interner, keys[i + 2 * STRIDE].hash)))
			__builtin_prefetch(&interner->entries.items[id - 1]);
		if ((id = *first_slot(interner, keys[i + STRIDE].hash)))
			__builtin_prefetch(interner_get(interner, id - 1));
	}
	batch->bytes.count = batch->entries.count = 0;
}

uint32_t interner_find(const struct interner *interner, const void *data, size_t size)
{
	if (!interner->slot_count)
		return INTERNER_MISSING;
	return *find_slot(interner, data, size, hash_bytes(data, size)) - 1;
}

size_t interner_memory(const struct interner *interner)
{
	return interner->bytes.count + interner->entries.count * sizeof(struct interner_entry) +
	       interner->slot_count * sizeof(*interner->slots);
}
