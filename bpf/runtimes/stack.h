/* For walkers whose frames lie on the native stack. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/walk.h"

/* Sets walk->word to a word of the stack, or to 0. One read serves many frames. */
WALKER int stack_word_read(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t offset, size;

	if (!walk)
		return 0;
	walk->word = 0;
	offset = address - walk->stack_buffer_start;
	if (offset >= walk->stack_buffer_size) {
		walk->stack_buffer_start = address & ~63UL;
		walk->stack_buffer_size = 0;
		size = TARGET_PAGE_SIZE - walk->stack_buffer_start % TARGET_PAGE_SIZE;
		OPAQUE(size);
		if (size > WALK_STACK_BUFFER_SIZE)
			size = WALK_STACK_BUFFER_SIZE;
		if (!walk_read(walk, walk->stack_buffer, size, walk->stack_buffer_start))
			return 0;
		walk->stack_buffer_size = size;
		offset = address % 64;
	}
	offset /= 8;
	OPAQUE(offset);
	if (address % 8 == 0)
		walk->word = walk->stack_buffer[offset % (WALK_STACK_BUFFER_SIZE / 8)];
	return 0;
}

INLINE uint64_t stack_word(walk_handle handle, const struct runtime_walk *walk, uint64_t address)
{
	stack_word_read(handle, address);
	return walk->word;
}
