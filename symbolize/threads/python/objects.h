/* Reads CPython's objects, which are given by their addresses. 0 stands for none. */
#pragma once

#include "symbolize/threads/python/layout.h"
#include "symbolize/threads/target.h"

/* Goes through a dictionary, or an object's attributes. */
struct python_items {
	uint64_t entry;
	uint64_t entry_size;
	uint64_t left;
	uint64_t split_value; /* or 0, if the entries have the values */
	uint64_t key, value;  /* of the current item */
};

static inline const struct python_thread_layout *python_layout_of(const struct target *target)
{
	return (const void *)target->layout;
}

bool python_has_type(struct target *target, uint64_t object, const char *name);

/* Each has no items if the object is of another type. */
struct python_items python_dict_items(struct target *target, uint64_t dict);
struct python_items python_attributes(struct target *target, uint64_t object);

bool python_items_next(struct target *target, struct python_items *items);

/* The value whose key is the ASCII string @key. */
uint64_t python_items_find(struct target *target, struct python_items items, const char *key);

/* The value of an int from 0 to UINT64_MAX, or else 0. */
uint64_t python_integer(struct target *target, uint64_t object);

void python_append_string(struct target *target, uint64_t string, struct buffer *out);
