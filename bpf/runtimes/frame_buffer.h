/*
 * For walkers whose frames lie side by side on a stack of the interpreter's own. A read of the
 * target costs much the same whatever its size, so one serves several frames. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/walk.h"

/*
 * Fills a buffer with the @size bytes at @address, and with more on the side where the walk goes
 * on. It stays in one page, since the next may be absent.
 */
WALKER int frame_buffer_fill(walk_handle handle, uint64_t which, uint64_t address, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t page = address & -TARGET_PAGE_SIZE, start = address, taken;
	struct frame_buffer *buffer;

	if (!walk)
		return false;
	if (which == FRAMES_DESCEND)
		start = address + size - page > FRAME_BUFFER_SIZE ?
				address + size - FRAME_BUFFER_SIZE :
				page;
	OPAQUE(which);
	buffer = &walk->frame_buffers[which % FRAME_DIRECTIONS];
	taken = page + TARGET_PAGE_SIZE - start;
	OPAQUE(taken);
	if (taken > FRAME_BUFFER_SIZE)
		taken = FRAME_BUFFER_SIZE;
	buffer->start = start;
	buffer->size = walk_read(walk, buffer->words, taken, start) ? taken : 0;
	return buffer->size != 0;
}

/* As object_read(), for a constant @size that is a multiple of 8. */
INLINE bool frame_fetch(walk_handle handle, struct runtime_walk *walk, enum frame_direction which,
			uint64_t address, uint64_t size)
{
	const struct frame_buffer *buffer = &walk->frame_buffers[which];
	uint64_t offset = address - buffer->start, index;

	if (address % 8 || address < TARGET_PAGE_SIZE ||
	    address % TARGET_PAGE_SIZE + size > TARGET_PAGE_SIZE)
		return object_read(handle, address, size);
	if ((offset >= buffer->size || offset + size > buffer->size) &&
	    !frame_buffer_fill(handle, which, address, size))
		return false;
	index = (address - buffer->start) / 8;
	OPAQUE(index);
	if (index > (FRAME_BUFFER_SIZE - size) / 8)
		return false;
	__builtin_memcpy(walk->object_words, buffer->words + index, size);
	return true;
}

/* Call it as a walk begins. */
INLINE void frame_buffers_clear(struct runtime_walk *walk)
{
	walk->frame_buffers[FRAMES_ASCEND].size = walk->frame_buffers[FRAMES_DESCEND].size = 0;
}
