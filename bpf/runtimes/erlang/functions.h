/* Finds and defines the Erlang function at an address. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/walk.h"

/* A table of modules, functions or lines has fewer entries than two to this power. */
#define ERLANG_SEARCH_STEPS 22

/* An atom has up to 255 characters of UTF-8. */
#define ERLANG_MAX_ATOM_SIZE 1020

enum erlang_lookup {
	ERLANG_FOUND,
	ERLANG_NOT_CODE, /* of any module: the emulator's own code, or no code at all */
	ERLANG_UNREADABLE,
};

/* Returns false if the entry cannot be read. */
WALKER int erlang_search_step(walk_handle handle, uint64_t table, uint64_t stride, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t middle;

	if (!walk)
		return false;
	middle = (walk->erlang.low + walk->erlang.high) / 2;
	if (!word_at(walk, table + stride * middle))
		return false;
	if (walk->word <= address)
		walk->erlang.low = middle + 1;
	else
		walk->erlang.high = middle;
	return true;
}

/* How many entries of a sorted table are at or below @address, or -1 if it is corrupt. */
WALKER int erlang_search(walk_handle handle, uint64_t table, uint64_t count, uint64_t stride,
			 uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || count >> ERLANG_SEARCH_STEPS)
		return -1;
	walk->erlang.low = 0;
	walk->erlang.high = count;
	for (uint32_t i = 0; i < ERLANG_SEARCH_STEPS; i++) {
		const volatile struct erlang_walk *search = &walk->erlang;

		if (search->low >= search->high)
			break;
		if (!erlang_search_step(handle, table, stride, address))
			return -1;
	}
	return (int)walk->erlang.low;
}

/* Loads the table of modules that is in use. Loading a module makes another. */
INLINE bool erlang_modules_load(struct runtime_walk *walk)
{
	struct erlang_walk *erlang = &walk->erlang;
	uint32_t index;

	if (!walk_read(walk, walk->object, 4, walk->end.base + walk->runtime.erlang.code_index))
		return false;
	index = walk->object_halves[0];
	if (index >= ERLANG_CODE_INDEXES ||
	    !walk_read(walk, walk->object, 16,
		       walk->end.base + walk->runtime.root + index * ERLANG_RANGES_SIZE))
		return false;
	erlang->modules = walk->object_words[0];
	erlang->module_count = walk->object_words[1];
	erlang->modules_tag = key_mix(key_mix(walk->seed, erlang->modules),
				      erlang->module_count * ERLANG_CODE_INDEXES + index);
	return erlang->module_count != 0;
}

/* Sets the walk's header and function. Returns an enum erlang_lookup. */
WALKER int erlang_function_find(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	struct erlang_walk *erlang;
	uint64_t functions, count;
	int64_t found;

	if (!walk)
		return ERLANG_UNREADABLE;
	erlang = &walk->erlang;
	found = erlang_search(handle, erlang->modules, erlang->module_count, 16, address);
	if (!found)
		return ERLANG_NOT_CODE;
	if (found < 0 || !walk_read(walk, walk->object, 16, erlang->modules + 16 * (found - 1)))
		return ERLANG_UNREADABLE;
	if (address >= walk->object_words[1])
		return ERLANG_NOT_CODE;
	erlang->header = walk->object_words[0];
	functions = erlang->header + walk->runtime.erlang.header_functions;
	count = word_at(walk, erlang->header);
	/* One more entry has the end of the last function. */
	found = count ? erlang_search(handle, functions, count + 1, 8, address) : -1;
	if (found < 0)
		return ERLANG_UNREADABLE;
	if (!found || (uint64_t)found > count)
		return ERLANG_NOT_CODE;
	erlang->function_index = found - 1;
	if (!walk_read(walk, walk->object, 16, functions + 8 * (found - 1)))
		return ERLANG_UNREADABLE;
	erlang->place.function_start = walk->object_words[0];
	erlang->place.function_end = walk->object_words[1];
	return ERLANG_FOUND;
}

/* Reads an entry of the table of lines in walk->object. Returns false if it cannot. */
INLINE bool erlang_location_read(struct runtime_walk *walk, uint64_t index)
{
	uint64_t table = walk->object_words[ERLANG_LINES_LOCATIONS / 8];

	walk->erlang.location = 0;
	if (walk->object_halves[ERLANG_LINES_LOCATION_SIZE / 4] == 2)
		return walk_read(walk, &walk->erlang.location, 2, table + 2 * index);
	return walk_read(walk, &walk->erlang.location, 4, table + 4 * index);
}

/*
 * Sets the file and the position, for the function that has been found. Code without a line is in
 * the file of its function's first line. Returns false if the tables are corrupt.
 */
WALKER int erlang_line_find(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	struct erlang_walk *erlang;
	uint64_t lines, first, count;
	int64_t found;

	if (!walk)
		return false;
	erlang = &walk->erlang;
	erlang->file = 0;
	erlang->place.position = POSITION_UNKNOWN;
	if (!walk_read(walk, &walk->word, 8, erlang->header + ERLANG_HEADER_LINES))
		return false;
	lines = walk->word;
	if (!lines)
		return true;
	if (!walk_read(walk, walk->object, 16,
		       lines + ERLANG_LINES_FUNCTIONS + 8 * erlang->function_index))
		return false;
	first = walk->object_words[0];
	count = (walk->object_words[1] - first) / 8;
	if (!count)
		return true;
	found = erlang_search(handle, first, count, 8, address);
	if (found < 0 || !walk_read(walk, walk->object, ERLANG_LINES_FUNCTIONS + 8, lines))
		return false;
	first = (first - walk->object_words[ERLANG_LINES_FUNCTIONS / 8]) / 8;
	if (!erlang_location_read(walk, first + (found ? found - 1 : 0)))
		return false;
	if (erlang->location)
		erlang->place.position =
			POSITION_IS_LINE | erlang->location % (1U << ERLANG_LINE_BITS);
	else if (!erlang_location_read(walk, first))
		return false;
	if (erlang->location)
		erlang->file = word_at(walk, walk->object_words[ERLANG_LINES_FILES / 8] +
						     8 * (erlang->location >> ERLANG_LINE_BITS));
	return true;
}

/* Returns false if the atom cannot be read. */
INLINE bool erlang_atom_add(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			    uint64_t term)
{
	uint64_t index = term >> ERLANG_ATOM_SHIFT, text, size;
	uint64_t at = word_at(walk, walk->end.base + walk->runtime.erlang.atom_segments);

	at = word_at(walk, at + 8 * (index / ERLANG_SEGMENT_SIZE));
	at = word_at(walk, at + 8 * (index % ERLANG_SEGMENT_SIZE));
	size = (uint16_t)word_at(walk, at + ERLANG_ATOM_SIZE);
	text = word_at(walk, at + ERLANG_ATOM_TEXT);
	if (!text || size > ERLANG_MAX_ATOM_SIZE)
		return false;
	if (walk->runtime.erlang.atoms_are_binaries) {
		text &= ERLANG_POINTER_MASK;
		text = word_at(walk, text) == ERLANG_SUB_BITS_HEADER ?
			       word_at(walk, text + ERLANG_SUB_BITS_BASE) & ~3UL :
			       text + ERLANG_BINARY_BYTES;
	}
	return part_add(handle, part, walk->erlang.names[2], text, size);
}

/* Moves one character of the walk's file to its piece. Returns false at the list's end. */
WALKER int erlang_character_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t index;

	if (!walk || (walk->erlang.file & ERLANG_PRIMARY_MASK) != ERLANG_PRIMARY_LIST ||
	    !walk_read(walk, walk->object, 16, walk->erlang.file & ERLANG_POINTER_MASK))
		return false;
	index = walk->size++;
	OPAQUE(index);
	walk->piece.piece.keys[index % ERLANG_MAX_FILE_CHARACTERS] =
		walk->object_words[0] >> ERLANG_SMALL_SHIFT;
	walk->erlang.file = walk->object_words[1];
	return true;
}

/* The part has a word for each character. */
WALKER int erlang_file_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || walk->is_definition_lost)
		return 0;
	walk->size = 0;
	for (uint32_t i = 0; i < ERLANG_MAX_FILE_CHARACTERS; i++)
		if (!erlang_character_add(handle))
			break;
	walk->piece.piece.part = PART_FILE;
	walk->piece.piece.detail = 0;
	piece_emit(handle, walk, 8 * walk->size);
	return 0;
}

INLINE bool erlang_is_atom(uint64_t term)
{
	return term % (1U << ERLANG_ATOM_SHIFT) == ERLANG_ATOM_TAG && !(term >> 40);
}

/*
 * Sets walk->key for the module, function and arity at @names, in the walk's file. No atom is ever
 * freed, and @digest tells the versions of a module apart. Returns false if the names are corrupt.
 */
WALKER int erlang_function_define(walk_handle handle, uint64_t names, uint64_t digest)
{
	struct runtime_walk *walk = walk_of(handle);
	struct erlang_walk *erlang;

	if (!walk)
		return false;
	erlang = &walk->erlang;
	if (!walk_read(walk, erlang->names, ERLANG_NAMES_SIZE, names) ||
	    !erlang_is_atom(erlang->names[0]) || !erlang_is_atom(erlang->names[1]) ||
	    erlang->names[2] > ERLANG_MAX_ARITY)
		return false;
	walk->key = key_mix(key_mix(walk->seed, digest), erlang->file);
	walk->key = key_mix(key_mix(walk->key, erlang->names[0]), erlang->names[1]);
	walk->key = key_mix(walk->key, erlang->names[2]);
	if (key_is_defined(handle))
		return true;
	if (!erlang_atom_add(handle, walk, PART_OWNER, erlang->names[0]) ||
	    !erlang_atom_add(handle, walk, PART_NAME, erlang->names[1]))
		return false;
	erlang_file_add(handle);
	definition_end(handle, 0);
	return true;
}

/* A purged module's address may be another's, or that of another version of the module. */
INLINE bool erlang_place_holds(struct runtime_walk *walk, const struct erlang_place *place,
			       uint64_t address)
{
	return place->address == address && place->modules == walk->erlang.modules_tag &&
	       word_at(walk, place->digest_address) == place->digest &&
	       key_was_sent(walk, place->key);
}

/* Sets the walk's place. Returns an enum erlang_lookup. */
WALKER int erlang_place_find(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t index = address * GOLDEN >> 48;
	struct erlang_place *cached, *place;
	int result;

	if (!walk)
		return ERLANG_UNREADABLE;
	OPAQUE(index);
	cached = &walk->erlang.places[index % ERLANG_PLACE_CACHE_SIZE];
	place = &walk->erlang.place;
	if (erlang_place_holds(walk, cached, address)) {
		*place = *cached;
		return ERLANG_FOUND;
	}
	result = erlang_function_find(handle, address);
	if (result != ERLANG_FOUND)
		return result;
	place->digest_address = word_at(walk, walk->erlang.header + ERLANG_HEADER_DIGEST);
	place->digest = word_at(walk, place->digest_address);
	if (!erlang_line_find(handle, address) ||
	    !erlang_function_define(handle, place->function_start + ERLANG_INFO_NAMES,
				    place->digest))
		return ERLANG_UNREADABLE;
	place->address = address;
	place->modules = walk->erlang.modules_tag;
	place->key = walk->key;
	*cached = *place;
	return ERLANG_FOUND;
}
