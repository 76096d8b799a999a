#include "base/hashmap.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

void hashmap_deinit(struct hashmap *map)
{
	free(map->slots);
	*map = (struct hashmap){ .key_size = map->key_size };
}

void hashmap_deinit_free(struct hashmap *map)
{
	void *object;

	hashmap_foreach(object, map)
		free(object);
	hashmap_deinit(map);
}

static size_t home_slot(const struct hashmap *map, const void *key)
{
	return hash_bytes(key, map->key_size) & (map->capacity - 1);
}

/* The slot that holds @key, or the empty one where it belongs. */
static size_t find_slot(const struct hashmap *map, const void *key)
{
	size_t slot = home_slot(map, key);

	while (map->slots[slot] && memcmp(map->slots[slot], key, map->key_size) != 0)
		slot = (slot + 1) & (map->capacity - 1);
	return slot;
}

/* Sizes the table for its count and places every object anew. */
static void rebuild(struct hashmap *map)
{
	struct hashmap old = *map;
	void *object;

	for (map->capacity = 16; map->capacity < map->count * 2;)
		map->capacity *= 2;
	map->slots = xcalloc(map->capacity, sizeof(void *));
	hashmap_foreach(object, &old)
		map->slots[find_slot(map, object)] = object;
	free(old.slots);
}

void *hashmap_get(const struct hashmap *map, const void *key)
{
	return map->count ? map->slots[find_slot(map, key)] : NULL;
}

void hashmap_put(struct hashmap *map, void *object)
{
	size_t slot;

	if (map->count * 4 >= map->capacity * 3)
		rebuild(map);
	slot = find_slot(map, object);
	map->count += !map->slots[slot];
	map->slots[slot] = object;
}

void *hashmap_remove(struct hashmap *map, const void *key)
{
	size_t mask = map->capacity - 1;
	size_t hole;
	void *object;

	if (!map->count)
		return NULL;
	hole = find_slot(map, key);
	object = map->slots[hole];
	if (!object)
		return NULL;

	/* Pull back each later object whose probe sequence crosses the hole. */
	for (size_t slot = (hole + 1) & mask; map->slots[slot]; slot = (slot + 1) & mask) {
		if (((slot - home_slot(map, map->slots[slot])) & mask) >= ((slot - hole) & mask)) {
			map->slots[hole] = map->slots[slot];
			hole = slot;
		}
	}
	map->slots[hole] = NULL;
	map->count--;
	return object;
}

void hashmap_sweep(struct hashmap *map, bool (*drop)(void *object, void *context), void *context)
{
	size_t before = map->count;

	for (size_t slot = 0; slot < map->capacity; slot++) {
		if (map->slots[slot] && drop(map->slots[slot], context)) {
			map->slots[slot] = NULL;
			map->count--;
		}
	}
	if (map->count != before)
		rebuild(map);
}
