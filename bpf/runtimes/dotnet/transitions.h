/*
 * Finds where managed code has called native code, which may have no frame pointers. The runtime
 * keeps a list of transition frames on each thread's stack. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/dotnet/code.h"
#include "bpf/unwind/thread_stack.h"
#include "bpf/unwind/tls.h"

/* libcoreclr's thread-local variables take about half of this. */
#define DOTNET_STORAGE_SIZE 1024

/* Of the transition frames between two runs. */
#define DOTNET_MAX_TRANSITIONS 64

#define DOTNET_TRANSITION_SIZE 64
#define DOTNET_MAX_HELPER_DISTANCE 256
#define DOTNET_MAX_FRAME_SIZE (8UL << 20)
#define DOTNET_LIST_END UINT64_MAX
#define DOTNET_LIST_UNKNOWN 1

INLINE bool dotnet_is_above(uint64_t address, uint64_t sp)
{
	return address % 8 == 0 && address - sp < DOTNET_MAX_FRAME_SIZE;
}

/* Whether @thread has a list of frames on the running stack. If so, the walk takes that list. */
WALKER int dotnet_thread_try(walk_handle handle, uint64_t thread)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t first, second;

	if (!walk || thread % 8 || thread < UINT16_MAX || thread >> 48 ||
	    thread - walk->stack_pointer < walk->stack_size)
		return false;
	first = word_at(walk, thread + walk->runtime.dotnet.thread_frame);
	if (!dotnet_is_above(first, walk->stack_pointer))
		return false;
	second = word_at(walk, first + DOTNET_TRANSITION_NEXT);
	if (second != DOTNET_LIST_END && !dotnet_is_above(second, walk->stack_pointer))
		return false;
	walk->dotnet.transition = first;
	return true;
}

/* The runtime's Thread is in a thread-local variable without a symbol, so its value tells it. */
WALKER int dotnet_transitions_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct tls_block *block;
	uint64_t start;

	if (!walk)
		return 0;
	block = &walk->runtime.storage;
	walk->dotnet.transition = DOTNET_LIST_END;
	start = tls_address(block->access, walk->end.base + block->slot, block->is_musl,
			    walk->thread_pointer);
	if (!start)
		return 0;
	start = (start - block->offset) & ~7UL;
	for (uint64_t at = 0; at < DOTNET_STORAGE_SIZE && at < block->size; at += 8)
		if (dotnet_thread_try(handle, stack_word(handle, walk, start + at)))
			break;
	return 0;
}

/*
 * The loaded transition frame is a P/Invoke in progress if it lies in the frame that it describes,
 * and that frame's call has pushed the return address which it has.
 */
INLINE bool dotnet_invoke_take(struct runtime_walk *walk, uint64_t transition)
{
	uint64_t site = walk->runtime.dotnet.call_site, pc = object_word(walk, site + 8);
	struct dotnet_frame *call = &walk->dotnet.native_call;

	call->sp = object_word(walk, site);
	call->fp = object_word(walk, site + 16);
	if (!pc || !dotnet_is_above(transition, call->sp) || !dotnet_is_above(call->fp, transition))
		return false;
	call->pc = word_at(walk, call->sp - 8) - 1;
	/* Precompiled code notes the return address of its helper, which precedes the call. */
	return call->pc + 1 - pc < DOTNET_MAX_HELPER_DISTANCE;
}

/* The loaded transition frame may lead to the registers that a stub of the runtime has pushed. */
INLINE bool dotnet_block_take(struct runtime_walk *walk, uint64_t transition)
{
	uint64_t slot = object_word(walk, DOTNET_TRANSITION_BLOCK) + DOTNET_BLOCK_RETURN;

	if (!dotnet_is_above(slot, transition) || !walk_read(walk, walk->object, 16, slot - 8))
		return false;
	walk->dotnet.native_call = (struct dotnet_frame){ .pc = walk->object_words[1] - 1,
							  .sp = slot + 8,
							  .fp = walk->object_words[0] };
	return true;
}

/* Takes the next transition frame. Returns whether the search has ended. */
WALKER int dotnet_transition_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t transition;

	if (!walk)
		return true;
	dotnet = &walk->dotnet;
	transition = dotnet->transition;
	if (!dotnet_is_above(transition, walk->stack_pointer) ||
	    !walk_read(walk, walk->object, DOTNET_TRANSITION_SIZE, transition))
		return true;
	dotnet->transition = object_word(walk, DOTNET_TRANSITION_NEXT);
	if ((dotnet_invoke_take(walk, transition) || dotnet_block_take(walk, transition)) &&
	    dotnet->native_call.sp > dotnet->frame.sp &&
	    dotnet_is_managed(handle, dotnet->native_call.pc))
		return true;
	dotnet->native_call.sp = 0;
	return false;
}

/* Sets dotnet->native_call to the nearest call of native code above the frame. */
WALKER int dotnet_native_call_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || walk->dotnet.native_call.sp > walk->dotnet.frame.sp)
		return 0;
	walk->dotnet.native_call.sp = 0;
	if (walk->dotnet.transition == DOTNET_LIST_UNKNOWN)
		dotnet_transitions_find(handle);
	for (uint32_t i = 0; i < DOTNET_MAX_TRANSITIONS; i++)
		if (dotnet_transition_step(handle))
			break;
	return 0;
}
