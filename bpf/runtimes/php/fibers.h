/*
 * Matches PHP's frames to the running native stack. Include bpf/runtimes/walkers.h instead.
 *
 * A switch between fibers changes the native stack first and PHP's globals afterwards. In between,
 * the globals have the frames of the other side. The active fiber is the inner one throughout.
 */
#pragma once

#include "bpf/runtimes/walk.h"

/*
 * Notes whose native stack is running, and corrects the first frame of a fiber being resumed.
 * Returns whether a switch may be under way.
 */
INLINE bool php_fiber_find(struct runtime_walk *walk, uint64_t bailout)
{
	const struct php_layout *layout = &walk->runtime.php;
	struct php_walk *php = &walk->php;
	uint64_t fiber, stack, start, size;

	php->native_stack = PHP_STACK_WITHOUT_FIBER;
	if (!layout->globals_fiber)
		return false;
	fiber = word_at(walk, walk->end.base + walk->runtime.root + layout->globals_fiber);
	if (!fiber)
		return false;
	php->fiber_bottom = word_at(walk, fiber + layout->fiber_bottom);
	stack = word_at(walk, fiber + layout->fiber_stack);
	start = word_at(walk, stack + PHP_NATIVE_STACK_START);
	size = word_at(walk, stack + PHP_NATIVE_STACK_SIZE);
	/* A fiber that has ended points at the freed record of its stack. */
	if (start % TARGET_PAGE_SIZE || walk->stack_pointer - start >= size) {
		php->native_stack = PHP_STACK_OF_RESUMER;
		return true;
	}
	php->native_stack = PHP_STACK_OF_FIBER;
	/* A fiber that is starting or ending has no frames of its own. */
	if (!php->fiber_bottom)
		php->has_left_fiber = true;
	else if ((bailout && bailout - start >= size) ||
		 php->frame == word_at(walk, php->fiber_bottom + PHP_FRAME_CALLER))
		php->frame = word_at(walk, fiber + layout->fiber_frame);
	else
		return false;
	return true;
}

/*
 * For a switch that is under way. While the registers are being loaded, the stack pointer is the
 * new stack's and the frame pointer the old one's, so the native walk may follow either.
 */
INLINE bool php_is_mid_jump(struct runtime_walk *walk)
{
	uint64_t globals = walk->end.base + walk->runtime.root;
	uint64_t context = word_at(walk, globals + walk->runtime.php.globals_context);

	return word_at(walk, context + PHP_CONTEXT_STACK_POINTER) == walk->stack_pointer;
}

/* Drops the frames so far, which belong to another native stack. Returns @stop. */
INLINE int php_frames_discard(struct runtime_walk *walk, int stop)
{
	walk->end.depth = 0;
	return stop;
}

/* Whether the walk has yet to pass the bottom frame of the fiber whose native stack is running. */
INLINE bool php_is_in_fiber(const struct php_walk *php)
{
	return php->native_stack == PHP_STACK_OF_FIBER && !php->has_left_fiber;
}

/* Passes the bottom frame of a fiber. Returns an enum stop. */
INLINE int php_fiber_leave(walk_handle handle, struct runtime_walk *walk)
{
	struct php_walk *php = &walk->php;

	if (php->native_stack == PHP_STACK_OF_RESUMER) {
		/* The fiber has ended, and the next frames are those of the running stack. */
		if (!walk->depth)
			return STOP_NONE;
		/* The fiber has been suspended. The daemon marks the calls that lack frames. */
		if (php->frame == php->fiber_bottom)
			return php_frames_discard(walk, STOP_WHOLE);
	}
	if (php_is_in_fiber(php) && php->frame != php->fiber_bottom)
		return php_frames_discard(walk, STOP_INTERPRETER);
	php->has_left_fiber = true;
	/* A fiber forgets its resumer before it switches back. */
	return php->caller ? STOP_NONE : frame_push(handle, walk, KEY_NONE, POSITION_UNKNOWN);
}
