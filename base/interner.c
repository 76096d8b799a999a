#include "base/interner.h"

#include "base/alloc.h"
#include "base/hash.h"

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

static void grow_slots(struct interner *interner)
{
	free(interner->slots);
	interner->slot_count = MAX(interner->slot_count * 2, 32);
	interner->slots = xcalloc(interner->slot_count, sizeof(*interner->slots));
	for (uint32_t id = 0; id < interner_count(interner); id++) {
		size_t index = interner->entries.items[id].hash;

		while (interner->slots[index & (interner->slot_count - 1)])
			index++;
		interner->slots[index & (interner->slot_count - 1)] = id + 1;
	}
}

uint32_t interner_add(struct interner *interner, const void *data, size_t size)
{
	static const uint8_t padding[8];
	uint32_t hash = hash_bytes(data, size);
	uint32_t *slot;

	if (interner->entries.count * 2 >= interner->slot_count)
		grow_slots(interner);
	slot = find_slot(interner, data, size, hash);
	if (!*slot) {
		vector_push(&interner->entries,
			    (struct interner_entry){ interner->bytes.count, size, hash });
		buffer_append(&interner->bytes, data, size);
		buffer_append(&interner->bytes, padding, sizeof(padding) - size % sizeof(padding));
		*slot = interner_count(interner);
	}
	return *slot - 1;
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
