/*
 * Finds the method at an address, by the runtime's own map of code. Include bpf/runtimes/walkers.h
 * instead. symbolize/runtimes/dotnet.c checks these offsets against a build that lists its own.
 */
#pragma once

#include "bpf/runtimes/stack.h"

/* The map has five levels of 256 pointers. The lowest bit of each is a flag. */
#define DOTNET_MAP_TOP_SHIFT 49
#define DOTNET_MAP_LEVELS 5
#define DOTNET_MAX_FRAGMENTS 32

#define DOTNET_SECTION_IS_COLLECTIBLE 1
#define DOTNET_SECTION_IS_HEAP 2
#define DOTNET_SECTION_IS_STUBS 4

/* A stub in a heap has a small number in the place of its header. */
#define DOTNET_LAST_STUB_KIND 15

/* A word of a nibble map covers 256 bytes of code, so a method may have 256 KiB. */
#define DOTNET_MAX_MAP_WORDS 1024

/* Each page of a table that is not in memory takes a step of a search. */
#define DOTNET_MAX_SEARCH_STEPS 512

#define DOTNET_MAX_HANDLERS 128
#define DOTNET_MAX_BUCKETS 32
#define DOTNET_BUCKET_SLOTS 4
#define DOTNET_BUCKET_SIZE 64

INLINE uint32_t dotnet_half_at(struct runtime_walk *walk, uint64_t address)
{
	return walk_read(walk, walk->object, 4, address) ? walk->object_halves[0] : 0;
}

/* Whether the map has @pc. If so, the object is its RangeSection. */
WALKER int dotnet_is_managed(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t next;

	if (!walk || pc - walk->end.base - walk->runtime.code < walk->runtime.dotnet.text_size)
		return false;
	next = walk->dotnet.code_map;
	for (uint32_t i = 0; i < DOTNET_MAP_LEVELS && next; i++)
		next = word_at(walk, next + 8 * (pc >> (DOTNET_MAP_TOP_SHIFT - 8 * i) & 255)) &
		       ~1UL;
	for (uint32_t i = 0; i < DOTNET_MAX_FRAGMENTS && next; i++) {
		if (!walk_read(walk, walk->object, 32, next))
			break;
		if (pc >= object_word(walk, DOTNET_FRAGMENT_START) &&
		    pc < object_word(walk, DOTNET_FRAGMENT_END))
			return walk_read(walk, walk->object, 48,
					 object_word(walk, DOTNET_FRAGMENT_SECTION));
		next = walk->object_words[0] & ~1UL;
	}
	return false;
}

/*
 * Looks at the word of the nibble map that covers the offset dotnet->probe, for a method that
 * begins at or before the offset dotnet->high. Returns 1 with its offset in dotnet->low, 0 to go
 * on, or -1.
 */
WALKER int dotnet_nibbles_step(walk_handle handle, uint64_t map)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t word, first;

	if (!walk || !walk_read(walk, walk->object, 4, map + walk->dotnet.probe / 256 * 4))
		return -1;
	dotnet = &walk->dotnet;
	word = walk->object_halves[0];
	/* From .NET 10, a word that one method covers whole has that method's offset. */
	if ((word & 15) > 8) {
		dotnet->low = (word & ~15UL) + 4 * ((word & 15) - 9);
		return 1;
	}
	first = dotnet->probe & ~255UL;
	for (uint32_t i = 8; i--; word >>= 4) {
		dotnet->low = first + 32UL * i + 4 * ((word & 15) - 1);
		if (word & 15 && dotnet->low <= dotnet->high)
			return 1;
	}
	dotnet->probe = first - 1;
	return first ? 0 : -1;
}

/*
 * A step of a binary search for the last function that begins at or before @offset. A file's table
 * may be only partly in memory, but the runtime has read the entry of each method that runs. So
 * entries that cannot be read are passed over. Returns whether the search has ended.
 */
WALKER int dotnet_functions_step(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t middle, entry;

	if (!walk || walk->dotnet.low + 1 >= walk->dotnet.high)
		return true;
	dotnet = &walk->dotnet;
	middle = (dotnet->low + dotnet->high) / 2;
	if (dotnet->probe < middle)
		dotnet->probe = middle;
	entry = dotnet->functions + dotnet->probe * DOTNET_FUNCTION_SIZE;
	if (dotnet->probe < dotnet->high && !walk_read(walk, walk->object, 4, entry)) {
		dotnet->probe += (~entry % TARGET_PAGE_SIZE) / DOTNET_FUNCTION_SIZE + 1;
		return false;
	}
	if (dotnet->probe < dotnet->high && walk->object_halves[0] <= offset)
		dotnet->low = dotnet->probe;
	else
		dotnet->high = middle;
	dotnet->probe = 0;
	return false;
}

/*
 * Finds the function at @pc among the @count of dotnet->functions, and leaves its index in
 * dotnet->low. Returns whether there is one.
 */
WALKER int dotnet_function_find(walk_handle handle, uint64_t pc, uint64_t count)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;

	if (!walk || !count)
		return false;
	dotnet = &walk->dotnet;
	dotnet->low = dotnet->probe = 0;
	dotnet->high = count;
	for (uint32_t i = 0; i < DOTNET_MAX_SEARCH_STEPS; i++)
		if (dotnet_functions_step(handle, pc - dotnet->code_base))
			break;
	if (!walk_read(walk, walk->object, DOTNET_FUNCTION_SIZE,
		       dotnet->functions + dotnet->low * DOTNET_FUNCTION_SIZE))
		return false;
	dotnet->function_start = dotnet->code_base + walk->object_halves[0];
	dotnet->function_end = dotnet->code_base + walk->object_halves[1];
	dotnet->unwind_info = dotnet->code_base + walk->object_halves[2];
	return pc >= dotnet->function_start && pc < dotnet->function_end;
}

/* For code that the JIT has put into @heap. Returns an enum dotnet_place. */
INLINE int dotnet_compiled_locate(walk_handle handle, struct runtime_walk *walk, uint64_t pc,
				  uint64_t heap)
{
	struct dotnet_walk *dotnet = &walk->dotnet;
	uint64_t header;
	int found = 0;

	dotnet->method_start = word_at(walk, heap + DOTNET_HEAP_MAP_BASE);
	walk->address = word_at(walk, heap + DOTNET_HEAP_MAP);
	dotnet->high = dotnet->probe = pc - dotnet->method_start;
	for (uint32_t i = 0; i < DOTNET_MAX_MAP_WORDS && !found; i++)
		found = dotnet_nibbles_step(handle, walk->address);
	if (found != 1)
		return DOTNET_UNREADABLE;
	dotnet->method_start += dotnet->low;
	header = word_at(walk, dotnet->method_start - 8);
	if (header && header <= DOTNET_LAST_STUB_KIND)
		return DOTNET_STUB;
	if (!walk_read(walk, walk->object, DOTNET_HEADER_FUNCTIONS, header))
		return DOTNET_UNREADABLE;
	dotnet->debug_info = walk->object_words[0];
	dotnet->method = object_word(walk, DOTNET_HEADER_METHOD);
	dotnet->functions = header + DOTNET_HEADER_FUNCTIONS;
	return dotnet_function_find(handle, pc, object_half(walk, DOTNET_HEADER_FUNCTION_COUNT)) ?
		       DOTNET_COMPILED :
		       DOTNET_UNREADABLE;
}

/*
 * Looks dotnet->method_start up in the hash table at @table, whose first bucket holds only the
 * number of the others. Returns whether it has set dotnet->method.
 */
WALKER int dotnet_entry_find(walk_handle handle, uint64_t table)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t count, hash, stride;
	uint64_t entry;

	if (!walk)
		return false;
	entry = walk->dotnet.method_start;
	count = word_at(walk, table);
	if (count < 2)
		return false;
	hash = entry >> 2;
	stride = 1 + ((uint32_t)(entry >> 5) + 1) % (count - 1);
	for (uint32_t i = 0; i < DOTNET_MAX_BUCKETS; i++, hash += stride) {
		if (!walk_read(walk, walk->object, DOTNET_BUCKET_SIZE,
			       table + DOTNET_BUCKET_SIZE * (1UL + hash % count)))
			break;
		for (uint32_t slot = 0; slot < DOTNET_BUCKET_SLOTS; slot++) {
			if (walk->object_words[slot] != entry)
				continue;
			walk->dotnet.method = walk->object_words[DOTNET_BUCKET_SLOTS + slot] << 1;
			return true;
		}
		/* The highest bit of the first value says that the bucket has overflowed. */
		if (!(walk->object_words[DOTNET_BUCKET_SLOTS] >> 63))
			break;
	}
	return false;
}

/* For ReadyToRun code in the file of @module. Returns an enum dotnet_place. */
INLINE int dotnet_precompiled_locate(walk_handle handle, struct runtime_walk *walk, uint64_t pc,
				     uint64_t module)
{
	const struct dotnet_layout *layout = &walk->runtime.dotnet;
	struct dotnet_walk *dotnet = &walk->dotnet;
	uint64_t info = word_at(walk, module + layout->module_precompiled);

	info = word_at(walk, info + DOTNET_PRECOMPILED_COMPOSITE);
	walk->address = word_at(walk, info + layout->precompiled_entries);
	dotnet->functions = word_at(walk, info + DOTNET_PRECOMPILED_FUNCTIONS);
	dotnet->debug_info = 0;
	if (!dotnet_function_find(handle, pc,
				  dotnet_half_at(walk, info + DOTNET_PRECOMPILED_FUNCTION_COUNT)))
		return DOTNET_STUB;
	/* A method's handlers follow its body, and only the body is an entry point. */
	dotnet->method_start = dotnet->function_start;
	for (uint32_t i = 0; i < DOTNET_MAX_HANDLERS; i++) {
		if (dotnet_entry_find(handle, walk->address))
			return DOTNET_PRECOMPILED;
		if (!dotnet->low-- ||
		    !walk_read(walk, walk->object, 4,
			       dotnet->functions + dotnet->low * DOTNET_FUNCTION_SIZE))
			break;
		dotnet->method_start = dotnet->code_base + walk->object_halves[0];
	}
	return DOTNET_UNREADABLE;
}

/* Returns an enum dotnet_place. */
WALKER int dotnet_locate(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t flags;

	if (!walk || !dotnet_is_managed(handle, pc))
		return DOTNET_FOREIGN;
	flags = object_half(walk, DOTNET_SECTION_FLAGS);
	walk->dotnet.is_collectible = flags & DOTNET_SECTION_IS_COLLECTIBLE;
	walk->dotnet.code_base = walk->object_words[0];
	if (flags & DOTNET_SECTION_IS_STUBS)
		return DOTNET_STUB;
	if (flags & DOTNET_SECTION_IS_HEAP)
		return dotnet_compiled_locate(handle, walk, pc,
					      object_word(walk, DOTNET_SECTION_HEAP));
	return dotnet_precompiled_locate(handle, walk, pc,
					 object_word(walk, DOTNET_SECTION_MODULE));
}
