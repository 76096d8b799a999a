/* Reads the objects of V8's heap. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/stack.h"

/* No version has changed these. */
#define JS_MAP_TYPE 12
#define JS_ARRAY_LENGTH 8
#define JS_ARRAY_ITEMS 16

#define JS_STRING_LENGTH 12
#define JS_STRING_BODY 16  /* the characters, or the string that has them */
#define JS_STRING_EXTRA 24 /* a slice's offset, or the address of external characters */
#define JS_STRING_SIZE 32

/* Of a string's instance type. */
#define JS_FIRST_OTHER_TYPE 128
#define JS_STRING_FORM 7
#define JS_STRING_IS_NARROW 8
#define JS_STRING_IS_UNCACHED 16

enum js_string_form {
	JS_STRING_SEQUENTIAL,
	JS_STRING_JOINED,
	JS_STRING_EXTERNAL,
	JS_STRING_SLICED,
};

#define JS_MAX_STRING_LINKS 4
#define JS_MAX_STRING_LENGTH (1UL << 29)

#define JS_NO_TYPE (-1)

INLINE bool js_is_object(uint64_t word)
{
	/* The second bit marks a weak reference. */
	return (word & 5) == 1 && word >= TARGET_PAGE_SIZE && !(word >> 56);
}

INLINE uint64_t js_address(uint64_t object)
{
	return object & ~7UL;
}

/* A small integer. */
INLINE int64_t js_integer(uint64_t word)
{
	return (int64_t)word >> 32;
}

INLINE uint64_t js_field(struct runtime_walk *walk, uint64_t object, uint64_t offset)
{
	return js_is_object(object) ? word_at(walk, js_address(object) + offset) : 0;
}

/* The length of any array, or 0 if @array is something else. */
INLINE uint64_t js_array_length(struct runtime_walk *walk, uint64_t array)
{
	uint64_t word = js_field(walk, array, JS_ARRAY_LENGTH);

	return (uint32_t)word || word >> 32 > MAX_PLAUSIBLE_LENGTH ? 0 : word >> 32;
}

INLINE uint64_t js_memo_tag(const struct runtime_walk *walk, uint64_t address)
{
	return key_mix(walk->serial * GOLDEN, address);
}

/* The entry for @address. It has that address's tag only if it has been filled in. */
INLINE struct js_memo *js_memo_of(struct runtime_walk *walk, uint64_t address)
{
	uint64_t index = js_memo_tag(walk, address);

	OPAQUE(index);
	return &walk->javascript.memos[index % JS_MEMO_SIZE];
}

INLINE void js_memo_set(struct runtime_walk *walk, uint64_t address, uint64_t key,
			uint64_t position)
{
	*js_memo_of(walk, address) = (struct js_memo){ .tag = js_memo_tag(walk, address),
						       .key = key,
						       .position = position };
}

/*
 * The instance type of an object whose first word is @map. While the collector moves an object, the
 * old copy has the new one's address there, without a tag. The rest of the old copy stays valid
 * until nothing points at it.
 */
INLINE int js_type_of(struct runtime_walk *walk, uint64_t map)
{
	uint64_t tag = js_memo_tag(walk, map), index = tag;
	struct js_type *known;

	OPAQUE(index);
	known = &walk->javascript.types[index % JS_TYPE_CACHE_SIZE];
	if (known->tag == tag)
		return (int)known->type;
	if (js_is_object(map + 1))
		map = word_at(walk, map);
	if (!js_is_object(map) || !walk_read(walk, &walk->word, 2, js_address(map) + JS_MAP_TYPE))
		return JS_NO_TYPE;
	*known = (struct js_type){ .tag = tag, .type = (uint16_t)walk->word };
	return (uint16_t)walk->word;
}

/* object_read() for a tagged pointer. Returns the object's instance type. */
WALKER int js_object_load(walk_handle handle, uint64_t object, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || !js_is_object(object) || !object_fetch(walk, js_address(object), size))
		return JS_NO_TYPE;
	return js_type_of(walk, walk->object_words[0]);
}

/*
 * Sets walk->address and walk->size to the bytes of a string. Returns false if it is none, or if it
 * is still in several parts.
 */
WALKER int js_string_find(walk_handle handle, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return false;
	walk->address = 0;
	for (uint32_t i = 0; i < JS_MAX_STRING_LINKS; i++) {
		uint32_t type = js_object_load(handle, string, JS_STRING_SIZE);
		uint64_t length = object_half(walk, JS_STRING_LENGTH), shift;

		if (!i)
			walk->size = length;
		if (type >= JS_FIRST_OTHER_TYPE || length > JS_MAX_STRING_LENGTH ||
		    walk->address + walk->size > length)
			return false;
		if ((type & JS_STRING_FORM) == JS_STRING_SLICED)
			walk->address += (uint32_t)js_integer(object_word(walk, JS_STRING_EXTRA));
		/* Each of the other forms leads to a string. */
		if (type & 1) {
			string = object_word(walk, JS_STRING_BODY);
			continue;
		}
		shift = !(type & JS_STRING_IS_NARROW);
		walk->javascript.character_size = 1 + shift;
		walk->size <<= shift;
		walk->address = (walk->address << shift) +
				(type & JS_STRING_EXTERNAL ? object_word(walk, JS_STRING_EXTRA) :
							     js_address(string) + JS_STRING_BODY);
		return !(type & JS_STRING_EXTERNAL && type & JS_STRING_IS_UNCACHED);
	}
	return false;
}

/* Sends the bytes of an array of bytes as a part. */
INLINE void js_bytes_add(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			 uint64_t detail, uint64_t array)
{
	uint64_t size = js_array_length(walk, array);

	part_add(handle, part, detail, js_address(array) + JS_ARRAY_ITEMS, size);
}
