#include "daemon/window/frame_table.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hash.h"

#define FIRST_CAPACITY 256

struct frame_slot {
	struct frame_key key;
	uint32_t number; /* plus 1, or 0 */
	uint32_t hash;
};

void frame_table_deinit(struct frame_table *table)
{
	free(table->slots);
	*table = (struct frame_table){};
}

static struct frame_slot *slot_find(const struct frame_table *table, struct frame_key key,
				    uint32_t hash)
{
	for (size_t index = hash;; index++) {
		struct frame_slot *slot = &table->slots[index & (table->capacity - 1)];

		if (!slot->number ||
		    (slot->key.offset == key.offset && slot->key.serial == key.serial))
			return slot;
	}
}

static void table_grow(struct frame_table *table)
{
	struct frame_table old = *table;

	table->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
	table->slots = xcalloc(table->capacity, sizeof(*table->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].number)
			*slot_find(table, old.slots[i].key, old.slots[i].hash) = old.slots[i];
	free(old.slots);
}

uint32_t frame_table_add(struct frame_table *table, struct frame_key key)
{
	uint32_t hash = hash_bytes(&key, sizeof(key));
	struct frame_slot *slot;

	if (table->count >= table->capacity / 4 * 3)
		table_grow(table);
	slot = slot_find(table, key, hash);
	if (!slot->number)
		*slot = (struct frame_slot){ key, ++table->count, hash };
	return slot->number - 1;
}

uint32_t frame_table_find(const struct frame_table *table, struct frame_key key)
{
	return table->count ? slot_find(table, key, hash_bytes(&key, sizeof(key)))->number - 1 :
			      FRAME_MISSING;
}

void frame_table_prefetch(const struct frame_table *table, struct frame_key key)
{
	if (table->count)
		__builtin_prefetch(
			&table->slots[hash_bytes(&key, sizeof(key)) & (table->capacity - 1)]);
}

size_t frame_table_memory(const struct frame_table *table)
{
	return table->capacity * sizeof(*table->slots);
}
