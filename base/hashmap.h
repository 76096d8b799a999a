/*
 * A set of objects, found by the key that each one starts with. Keys are compared as bytes, so
 * they must have no padding. The map does not own its objects.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hashmap {
	size_t key_size;
	size_t count;
	size_t capacity;
	void **slots;
};

#define HASHMAP_INIT(key_type) ((struct hashmap){ .key_size = sizeof(key_type) })

void hashmap_deinit(struct hashmap *map);

/* Also passes each object to free(). */
void hashmap_deinit_free(struct hashmap *map);

void *hashmap_get(const struct hashmap *map, const void *key);

/* Replaces any object with the same key. */
void hashmap_put(struct hashmap *map, void *object);

/* Returns the object that was removed, or NULL. */
void *hashmap_remove(struct hashmap *map, const void *key);

/* Removes each object for which @drop, which may free it, returns true. */
void hashmap_sweep(struct hashmap *map, bool (*drop)(void *object, void *context), void *context);

/* The map must not change inside the loop. */
#define hashmap_foreach(object, map)                             \
	for (size_t slot_ = 0; slot_ < (map)->capacity; slot_++) \
		if (((object) = (map)->slots[slot_]))
