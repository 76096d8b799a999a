/* Reads the objects of V8's heap. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/stack.h"

/* No version has changed these. */
#define JS_MAP_TYPE 12
#define JS_ARRAY_LENGTH 8
#define JS_ARRAY_ITEMS 16

#define JS_STRING_LENGTH 12
#define JS_STRING_BODY 16  /* the characters, or the string that has them */
#define JS_STRING_EXTRA 24 /* a second half, a slice's offset, or external characters */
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

#define JS_MAX_STRING_LINKS 64
#define JS_MAX_STRING_RUNS 128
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

INLINE uint64_t js_string_length(struct runtime_walk *walk, uint64_t string)
{
	return js_field(walk, string, JS_STRING_LENGTH - 4) >> 32;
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
	struct js_type *known;
	uint64_t tag, index;

	if (js_is_object(map + 1))
		map = word_at(walk, map);
	/* The maps of all types that a walk looks for are constant. */
	index = tag = key_mix(walk->seed, map);
	OPAQUE(index);
	known = &walk->javascript.types[index % JS_TYPE_CACHE_SIZE];
	if (known->tag == tag)
		return (int)known->type;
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
 * Goes from js->string to the string that has its character number walk->address, and limits
 * walk->size to the characters that follow there. Returns an enum js_search.
 */
WALKER int js_string_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t length, shift, first;
	struct javascript_walk *js;
	uint32_t type;

	if (!walk)
		return JS_NOT_FOUND;
	js = &walk->javascript;
	if (!js_is_object(js->string) ||
	    !object_fetch(walk, js_address(js->string), JS_STRING_SIZE))
		return JS_NOT_FOUND;
	type = js_type_of(walk, walk->object_words[0]);
	length = object_half(walk, JS_STRING_LENGTH);
	if (type >= JS_FIRST_OTHER_TYPE || length > JS_MAX_STRING_LENGTH || walk->address > length)
		return JS_NOT_FOUND;
	if (walk->size > JS_MAX_STRING_LENGTH)
		js->string_left = length - walk->address;
	if (walk->size > length - walk->address)
		walk->size = length - walk->address;

	/* The odd forms lead to another string. */
	if (!(type & 1)) {
		shift = !(type & JS_STRING_IS_NARROW);
		js->character_size = 1 + shift;
		js->string_left -= walk->size;
		walk->size <<= shift;
		walk->address =
			(walk->address << shift) +
			(type & JS_STRING_EXTERNAL ? object_word(walk, JS_STRING_EXTRA) :
						     js_address(js->string) + JS_STRING_BODY);
		return type & JS_STRING_EXTERNAL && type & JS_STRING_IS_UNCACHED ? JS_NOT_FOUND :
										   JS_FOUND;
	}
	js->string = object_word(walk, JS_STRING_BODY);
	if ((type & JS_STRING_FORM) == JS_STRING_SLICED)
		walk->address += (uint32_t)js_integer(object_word(walk, JS_STRING_EXTRA));
	first = (type & JS_STRING_FORM) == JS_STRING_JOINED ? js_string_length(walk, js->string) :
							      UINT64_MAX;
	if (walk->address >= first) {
		walk->address -= first;
		js->string = object_word(walk, JS_STRING_EXTRA);
	}
	return JS_NOT_YET;
}

/*
 * Sets walk->address and walk->size to the bytes of a string from character number @start, as far
 * as they are in one place. Returns false if @string is none.
 */
WALKER int js_string_find(walk_handle handle, uint64_t string, uint64_t start)
{
	struct runtime_walk *walk = walk_of(handle);
	int result = JS_NOT_YET;

	if (!walk)
		return false;
	walk->javascript.string = string;
	walk->address = start;
	walk->size = UINT64_MAX;
	for (uint32_t i = 0; i < JS_MAX_STRING_LINKS && !result; i++)
		result = js_string_step(handle);
	return result == JS_FOUND;
}

/* Appends the bytes that were found to the piece, as a run. Returns whether more may follow. */
WALKER int js_run_append(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	uint64_t at, size, head;

	if (!walk)
		return false;
	js = &walk->javascript;
	at = js->text_size;
	size = walk->size;
	OPAQUE(at);
	OPAQUE(size);
	if (size > MAX_PART_CHARACTERS)
		size = MAX_PART_CHARACTERS;
	if (!size || at > 2UL * MAX_PART_CHARACTERS ||
	    !walk_read(walk, walk->piece.piece.bytes + at + 2, size, walk->address))
		return false;
	head = size | (js->character_size == 2 ? TEXT_RUN_IS_WIDE : 0);
	walk->piece.piece.bytes[at] = head;
	walk->piece.piece.bytes[at + 1] = head >> 8;
	js->text_size = at + 2 + size;
	js->text_length += size >> (js->character_size == 2);
	return js->text_length < MAX_PART_CHARACTERS && (js->string_left || size < walk->size);
}

/* Sends a string as a part, unless it is empty. Returns whether it did. */
INLINE bool js_string_add(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			  uint64_t string)
{
	struct javascript_walk *js = &walk->javascript;

	js->text_size = js->text_length = 0;
	for (uint32_t i = 0; i < JS_MAX_STRING_RUNS; i++)
		if (!js_string_find(handle, string, js->text_length) || !js_run_append(handle))
			break;
	walk->piece.piece.part = part;
	if (js->text_size && !walk->is_definition_lost)
		piece_emit(handle, walk, js->text_size);
	return js->text_size != 0;
}

/* Sends the bytes of an array of bytes as a part. */
INLINE void js_bytes_add(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			 uint64_t detail, uint64_t array)
{
	uint64_t size = js_array_length(walk, array);

	part_add(handle, part, detail, js_address(array) + JS_ARRAY_ITEMS, size);
}
