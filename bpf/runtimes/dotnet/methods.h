/*
 * Makes the key of the method that has been located, and defines it. An assembly's metadata is
 * seldom in memory, so a definition only says which file has the name. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/dotnet/rules.h"

#define DOTNET_METHOD_KIND_MASK 7
#define DOTNET_METHOD_IS_DYNAMIC 7
#define DOTNET_TOKEN_BITS 12
#define DOTNET_TOKEN_MASK ((1U << DOTNET_TOKEN_BITS) - 1)

/* .NET 8 gives a type an optional slot for each of these flags. The module's is the last. */
#define DOTNET_TYPE_HAS_INTERFACES 2
#define DOTNET_TYPE_HAS_MODULE 16
#define DOTNET_TYPE_FIRST_SLOT 48

/* The flags in the first byte of a method's debug information. */
#define DOTNET_HAS_PATCHPOINTS 1
#define DOTNET_HAS_RICH_INFO 2

/* A method with a larger map from its code to its IL has lines only for the start. */
#define DOTNET_MAX_BOUNDS_SIZE (4UL * PIECE_SIZE)

/* The sizes that precede that map take at most this many bytes. */
#define DOTNET_BOUNDS_HEAD_SIZE 8

#define DOTNET_PE_HEADER 0x3c
#define DOTNET_PE_STAMP 8

/* The size of the loaded bytes before a zero character, or DOTNET_CODE_WINDOW. */
WALKER int dotnet_terminator_find(walk_handle handle, uint64_t width)
{
	const struct runtime_walk *walk = walk_of(handle);

	for (uint32_t at = 0; walk && at < DOTNET_CODE_WINDOW; at++)
		if (!walk->object[at] && (width == 1 || (at % 2 == 0 && !walk->object[at + 1])))
			return (int)at;
	return DOTNET_CODE_WINDOW;
}

/* The size in bytes of a terminated text, as far as it can be read and any name can show it. */
WALKER int dotnet_text_size(walk_handle handle, uint64_t address, uint64_t width)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->size = 0;
	for (uint32_t i = 0; i < 2 * MAX_PART_CHARACTERS / DOTNET_CODE_WINDOW; i++) {
		int size;

		if (!dotnet_bytes_load(handle, address + walk->size))
			break;
		size = dotnet_terminator_find(handle, width);
		walk->size += size;
		if (size != DOTNET_CODE_WINDOW)
			break;
	}
	return (int)walk->size;
}

INLINE uint64_t dotnet_hops_follow(struct runtime_walk *walk, const uint16_t *hops)
{
	uint64_t address = walk->dotnet.module;

	for (uint32_t i = 0; i < DOTNET_MAX_HOPS && hops[i] && address; i++)
		address = word_at(walk, address + hops[i]);
	return address;
}

/* Sets dotnet->module to the one that declares @type, a MethodTable. */
WALKER int dotnet_module_find(walk_handle handle, uint64_t type)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t canonical, flags, before, slot = DOTNET_TYPE_MODULE;

	if (!walk)
		return 0;
	if (walk->runtime.dotnet.has_module_slot) {
		canonical = word_at(walk, type + DOTNET_TYPE_CANONICAL);
		type = canonical & 3 ? canonical & ~3UL : type;
		flags = word_at(walk, type + DOTNET_TYPE_FLAGS);
		before = (flags & 1) + (flags >> 1 & 1) + (flags >> 2 & 1) + (flags >> 3 & 1);
		/* Two slots are in the type itself, and the others follow its virtual methods. */
		if (flags & DOTNET_TYPE_HAS_MODULE && before >= 2)
			slot = DOTNET_TYPE_SIZE +
			       8 * (((uint16_t)(flags >> 32) + 7) / 8 + before - 2);
		else if (flags & DOTNET_TYPE_HAS_MODULE)
			slot = DOTNET_TYPE_FIRST_SLOT +
			       (flags & DOTNET_TYPE_HAS_INTERFACES ? 0 : 8 * before);
	}
	walk->dotnet.module = word_at(walk, type + slot);
	return 0;
}

/* Sets walk->word to the time stamp in the module's header. Returns whether that is in memory. */
WALKER int dotnet_stamp_read(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t image, header;

	if (!walk)
		return false;
	image = dotnet_hops_follow(walk, walk->runtime.dotnet.module_image);
	header = image ? dotnet_half_at(walk, image + DOTNET_PE_HEADER) : 0;
	walk->word = 0;
	return header && walk_read(walk, &walk->word, 4, image + header + DOTNET_PE_STAMP);
}

/* Sends the map from the method's code to its IL, with the sizes that precede it. */
INLINE void dotnet_bounds_add(walk_handle handle, struct runtime_walk *walk)
{
	const struct dotnet_layout *layout = &walk->runtime.dotnet;
	uint64_t address = walk->dotnet.debug_info + 1, size = 0, nibbles;
	uint8_t flags = dotnet_half_at(walk, address - 1);

	if (flags & DOTNET_HAS_PATCHPOINTS)
		address += layout->patchpoint_size +
			   4UL * dotnet_half_at(walk, address + layout->patchpoint_locals);
	if (flags & DOTNET_HAS_RICH_INFO)
		address += 4UL + dotnet_half_at(walk, address);
	nibbles = dotnet_half_at(walk, address);
	for (uint32_t i = 0; i < 8; i++, nibbles >>= 4) {
		size = size << 3 | (nibbles & 7);
		if (!(nibbles & 8))
			break;
	}
	if (flags <= (DOTNET_HAS_PATCHPOINTS | DOTNET_HAS_RICH_INFO))
		part_add(handle, PART_LINES, 0, address,
			 (size < DOTNET_MAX_BOUNDS_SIZE ? size : DOTNET_MAX_BOUNDS_SIZE) +
				 DOTNET_BOUNDS_HEAD_SIZE);
}

WALKER int dotnet_method_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	bool has_stamp;
	uint64_t path;

	if (!walk)
		return 0;
	has_stamp = dotnet_stamp_read(handle);
	walk->piece.piece.part = PART_MEMBER;
	walk->piece.piece.member =
		(struct file_member){ .file = key_mix(key_mix(walk->seed, walk->dotnet.module),
						      walk->word),
				      .number = walk->dotnet.token,
				      .stamp = walk->word,
				      .has_stamp = has_stamp };
	piece_emit(handle, walk, sizeof(struct file_member));
	path = dotnet_hops_follow(walk, walk->runtime.dotnet.module_path);
	walk->size = path ? dotnet_text_size(handle, path, 2) : 0;
	/* Neither a header that is not in memory nor the page after the path is missed. */
	walk->is_definition_whole = true;
	if (walk->size)
		part_add(handle, PART_FILE, 2, path, walk->size);
	if (walk->dotnet.debug_info)
		dotnet_bounds_add(handle, walk);
	return definition_end(handle, 0);
}

/* A method that was made at run time has only a name, and its memory is soon used again. */
INLINE bool dotnet_dynamic_load(walk_handle handle, struct runtime_walk *walk)
{
	uint64_t name = word_at(walk, walk->dotnet.method + walk->runtime.dotnet.dynamic_name);
	uint64_t size = (uint32_t)dotnet_text_size(handle, name, 1);

	walk->key = walk->seed;
	if (!text_mix(handle, name, size))
		return false;
	if (!key_is_defined(handle)) {
		part_add(handle, PART_NAME, 1, name, size);
		definition_end(handle, 0);
	}
	return true;
}

/* Sets walk->key for the method's code, and defines it. Returns false if it cannot be read. */
INLINE bool dotnet_method_load(walk_handle handle, struct runtime_walk *walk)
{
	struct dotnet_walk *dotnet = &walk->dotnet;
	uint64_t head = word_at(walk, dotnet->method);

	if ((head >> 8 * DOTNET_METHOD_FLAGS & DOTNET_METHOD_KIND_MASK) == DOTNET_METHOD_IS_DYNAMIC)
		return dotnet_dynamic_load(handle, walk);
	if (!head || !walk_read(walk, walk->object, DOTNET_CHUNK_SIZE,
				dotnet->method - DOTNET_CHUNK_SIZE -
					8 * (head >> 8 * DOTNET_METHOD_CHUNK_INDEX & 255)))
		return false;
	dotnet->token = (dotnet_bytes(walk, DOTNET_CHUNK_TOKENS) & DOTNET_TOKEN_MASK)
				<< DOTNET_TOKEN_BITS |
			(head & DOTNET_TOKEN_MASK);
	dotnet_module_find(handle, walk->object_words[0]);
	walk->key = key_mix(key_mix(walk->seed, dotnet->method_start), dotnet->module);
	walk->key = key_mix(walk->key, dotnet->token);
	/* Another assembly may come to the addresses of one that has been unloaded. */
	if (dotnet->is_collectible && dotnet_stamp_read(handle))
		walk->key = key_mix(key_mix(walk->key, walk->word), dotnet->debug_info);
	if (dotnet->module && !key_is_defined(handle))
		dotnet_method_define(handle);
	return dotnet->module;
}
