/*
 * Chooses what to copy of a thread's stacks. It compiles both for BPF and for the host. The file
 * that includes it defines what bpf/programs/target.bpf.h does, and:
 *
 *   int copy_chunk(walk_handle handle, uint64_t address, uint64_t end);   an enum chunk_result
 *   volatile uint32_t *chunk_count_of(walk_handle handle);
 */
#pragma once

#include "bpf/unwind/go.h"
#include "bpf/unwind/thread_stack.h"

/* How much is copied of a stack whose end is unknown, such as a coroutine's. */
#define UNKNOWN_STACK_SIZE (8UL * STACK_CHUNK_SIZE)

/* A large array that was never touched is a run of absent chunks; each costs a fault. */
#define MAX_ABSENT_CHUNKS 80

/*
 * Of a longer stack, both ends are copied. What lies between is often one frame: Ruby's threads
 * have one of 1 MiB, and rustc one of half that.
 */
#define LEAF_CHUNKS 40U
#define ROOT_CHUNKS 16UL

/* How far from the thread pointer Go's thread-local is looked for, and how much in one read. */
#define GO_LOCALS_SIZE 320
#define GO_LOCALS_STEP 32

/* Sends up to @limit chunks between two addresses. Returns whether the ring had room. */
WALKER int copy_range(walk_handle handle, uint64_t address, uint64_t end, uint32_t limit)
{
	/* Counted in memory that the verifier does not follow, or it would try each sum. */
	volatile uint32_t *chunks = chunk_count_of(handle);

	if (!chunks)
		return false;
	*chunks = 0;
	for (uint32_t i = 0; i < MAX_STACK_CHUNKS + MAX_ABSENT_CHUNKS; i++) {
		int result;

		if (address >= end || *chunks >= limit)
			break;
		result = copy_chunk(handle, address, end);
		if (result == CHUNK_NO_ROOM)
			return false;
		*chunks += result == CHUNK_SENT;
		address = (address | (STACK_CHUNK_SIZE - 1)) + 1;
	}
	return true;
}

/* Returns the place of a g among the words from @address, counted from 1; or 0. */
WALKER int go_g_search(uint64_t address)
{
	uint64_t words[GO_LOCALS_STEP / 8] = {};

	target_read(words, sizeof(words), address);
#pragma GCC unroll 4
	for (int i = 0; i < GO_LOCALS_STEP / 8; i++)
		if (words[i] > UINT16_MAX && !(words[i] >> 48) && go_thread(words[i]))
			return i + 1;
	return 0;
}

/* C code has other uses for g's register, so a program with C also keeps g in a thread-local. */
INLINE uint64_t go_g_find(const struct stack_place *place)
{
	if (!place->thread_pointer || go_thread(place->go_g))
		return place->go_g;
	for (uint64_t offset = 0; offset < GO_LOCALS_SIZE; offset += GO_LOCALS_STEP) {
		uint64_t address = ARCH_HAS_LINK_REGISTER ?
					   place->thread_pointer + offset :
					   place->thread_pointer - offset - GO_LOCALS_STEP;
		int found = go_g_search(address);

		if (found)
			return target_word(address + 8UL * (found - 1));
	}
	return 0;
}

/* A Go thread on its system stack has its callers on a goroutine's. */
WALKER int copy_goroutine(walk_handle handle, uint64_t g, uint64_t sp)
{
	uint64_t thread = go_thread(g);

	if (!thread)
		return true;
	if (!copy_range(handle, g, g + GO_HEAD_SIZE, 2) ||
	    !copy_range(handle, thread, thread + GO_CURRENT_HIGHEST + 8, 2))
		return false;
	for (uint64_t offset = GO_CURRENT_LOWEST; offset <= GO_CURRENT_HIGHEST; offset += 8) {
		uint64_t goroutine = target_word(thread + offset), low, high;

		if (!goroutine || target_word(goroutine + GO_THREAD) != thread)
			continue;
		low = target_word(goroutine + GO_STACK_LOW);
		high = target_word(goroutine + GO_STACK_HIGH);
		if (sp - low < high - low)
			return true;
		if (high - low > 2 * UNKNOWN_STACK_SIZE)
			low = high - 2 * UNKNOWN_STACK_SIZE;
		return copy_range(handle, goroutine, goroutine + GO_HEAD_SIZE, 2) &&
		       copy_range(handle, low, high, MAX_STACK_CHUNKS);
	}
	return true;
}

/* A goroutine that C has called has its callers on the system stack, above where Go left that. */
INLINE bool copy_go_system_stack(walk_handle handle, const struct stack_place *place)
{
	uint64_t thread = go_thread(place->go_g), g0, sp, top;

	/* Without C, the thread pointer points into the m. */
	if (!thread || place->thread_pointer - thread < STACK_CHUNK_SIZE)
		return true;
	g0 = target_word(thread + GO_SYSTEM_G);
	sp = target_word(g0 + GO_SAVED_SP);
	top = stack_top(place, sp);
	if (g0 == place->go_g || !stack_holds(top, sp))
		return true;
	return copy_range(handle, g0, g0 + GO_HEAD_SIZE, 2) &&
	       copy_range(handle, sp - ARCH_RED_ZONE, top, MAX_STACK_CHUNKS / 2);
}

/* bpf/unwind/fiber.h needs the bounds of the thread's stack, for a frame that may lie in it. */
INLINE bool copy_control_block(walk_handle handle, const struct stack_place *place)
{
	uint64_t start = control_block_start(place->thread_pointer);

	return !stack_holds(place->thread_pointer, place->sp) ||
	       copy_range(handle, start, start + CONTROL_BLOCK_SIZE + 8, 2);
}

/* Returns whether there was room. */
INLINE bool copy_stacks(walk_handle handle, const struct stack_place *place)
{
	uint64_t sp = place->sp, start = (sp - ARCH_RED_ZONE) & ~7UL;
	uint64_t top = stack_top(place, sp), root;
	bool is_long =
		stack_holds(top, sp) && top - sp > (uint64_t)MAX_STACK_CHUNKS * STACK_CHUNK_SIZE;
	bool sent;

	if (sp - place->signal_stack < place->signal_size)
		/* What the signal interrupted is most likely near the top of the usual stack. */
		sent = copy_range(handle, start, place->signal_stack + place->signal_size,
				  MAX_STACK_CHUNKS / 2) &&
		       copy_range(handle, top - MAX_STACK_CHUNKS / 4UL * STACK_CHUNK_SIZE, top,
				  MAX_STACK_CHUNKS / 2);
	else
		sent = copy_range(handle, start,
				  stack_holds(top, sp) ? top : sp + UNKNOWN_STACK_SIZE,
				  is_long ? LEAF_CHUNKS : MAX_STACK_CHUNKS + 1);
	/* The main thread of a process that another thread has forked is on that thread's stack. */
	root = stack_holds(top, sp) ? top : place->thread_pointer;
	if (sent && (is_long || (root != top && stack_holds(root, sp + UNKNOWN_STACK_SIZE))))
		sent = copy_range(handle, root - ROOT_CHUNKS * STACK_CHUNK_SIZE, root,
				  ROOT_CHUNKS + 1);
	return sent && copy_control_block(handle, place) &&
	       copy_goroutine(handle, go_g_find(place), sp) && copy_go_system_stack(handle, place);
}
