/*
 * Decides whether a walk has ended where a fiber began. A fiber, coroutine or green thread has a
 * stack of its own, on which its library has planted the first function's return address. On a
 * thread's own stack such an address is damage. The file that includes this one defines what
 * bpf/unwind/generated.h asks for.
 */
#pragma once

#include "bpf/unwind/thread_stack.h"
#include "bpf/unwind/unwind.h"

/* Above the thread pointer, a stack's memory has at most this much of thread-local variables. */
#define MAX_THREAD_LOCALS (16UL << 20)

enum stack_bounds {
	BOUNDS_NOT_FOUND,
	BOUNDS_HOLD_FRAME,
	BOUNDS_MISS_FRAME,
};

/*
 * glibc and musl note the start and the size of a thread's stack side by side, at an offset that
 * differs between releases. That memory has the control block in it, near its end.
 */
WALKER int stack_bounds_try(walk_handle handle, uint64_t address, uint64_t thread_pointer)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t start = 0, size = 0;

	if (!env || unwind_read(env, address, &start) || !start || start % STACK_CHUNK_SIZE ||
	    start >= thread_pointer || unwind_read(env, address + 8, &size) || size % 16 ||
	    start + size - thread_pointer > MAX_THREAD_LOCALS)
		return BOUNDS_NOT_FOUND;
	return unwind_state_of(env)->registers[ARCH_SP] - start < size ? BOUNDS_HOLD_FRAME :
									 BOUNDS_MISS_FRAME;
}

WALKER int stack_bounds_find(walk_handle handle, uint64_t thread_pointer)
{
	uint64_t block = control_block_start(thread_pointer);
	int bounds = BOUNDS_NOT_FOUND;

	for (uint64_t offset = 0; offset < CONTROL_BLOCK_SIZE && !bounds; offset += 8)
		bounds = stack_bounds_try(handle, block + offset, thread_pointer);
	return bounds;
}

/* In doubt, a stack is the thread's own. */
INLINE bool stack_is_a_fibers(walk_handle handle, const struct stack_place *place, uint64_t sp)
{
	int bounds;

	if (stack_holds(place->main_top, sp) || sp - place->signal_stack < place->signal_size)
		return false;
	if (!stack_holds(place->thread_pointer, sp))
		return place->is_main || place->thread_pointer;
	/* A main thread has bounds too, if another thread has forked its process. */
	bounds = stack_bounds_find(handle, place->thread_pointer);
	return bounds == BOUNDS_MISS_FRAME || (bounds == BOUNDS_NOT_FOUND && place->is_main);
}

/* For a step that has given STOP_BAD_FRAME. Returns the enum stop that the walk ends with. */
INLINE enum stop fiber_end_judge(walk_handle handle, const struct unwind_state *state,
				 const struct stack_place *place, struct sample_record *sample)
{
	if (!state->dead_end || (state->dead_end != DEAD_END_FIBER_EXIT &&
				 !stack_is_a_fibers(handle, place, state->registers[ARCH_SP])))
		return STOP_BAD_FRAME;
	if (state->dead_end != DEAD_END_PLACEHOLDER)
		sample->flags |= SAMPLE_PLANTED_ROOT;
	return STOP_WHOLE;
}
