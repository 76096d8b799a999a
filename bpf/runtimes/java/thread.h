/*
 * Finds the running thread's JavaThread, whose anchor says where it last left Java code. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/java/memory.h"
#include "bpf/unwind/thread_stack.h"

#define JAVA_MAX_STACK_SIZE (1UL << 30)

/* Of HotSpot's JavaThreadState, which no release has renumbered. */
#define JAVA_STATE_IN_NATIVE 4
#define JAVA_STATE_IN_JAVA 8
#define JAVA_STATE_LAST 11

/* Whether @thread is a thread of the JVM with the running stack. If so, it becomes java->thread. */
WALKER int java_thread_try(walk_handle handle, uint64_t thread)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t used, size;

	/* A control block has many pointers into itself and its stack. */
	if (!walk || thread % 8 || thread < UINT16_MAX || thread >> 48 ||
	    thread - walk->stack_pointer < walk->stack_size + MAX_THREAD_BLOCK_SIZE)
		return false;
	used = word_at(walk, thread + walk->runtime.java.thread_stack_base) - walk->stack_pointer;
	if (used > JAVA_MAX_STACK_SIZE)
		return false;
	size = word_at(walk, thread + walk->runtime.java.thread_stack_size);
	if (used > size || size > JAVA_MAX_STACK_SIZE || size % TARGET_PAGE_SIZE)
		return false;
	walk->java.thread = thread;
	return true;
}

/* HotSpot keeps each thread under a pthread key, and glibc has the first keys in the control block.
 */
WALKER int java_control_block_search(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t offset = 0; walk && offset < CONTROL_BLOCK_SIZE; offset += 8)
		if (java_thread_try(handle,
				    stack_word(handle, walk,
					       control_block_start(walk->thread_pointer) + offset)))
			return true;
	return false;
}

/* Tries the next in the JVM's list of threads. Returns whether the search is over. */
WALKER int java_list_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;
	uint64_t thread;

	if (!walk || !walk->java.left-- || !walk->java.next)
		return true;
	java = &walk->java;
	if (walk->runtime.java.thread_next) {
		thread = java->next;
		java->next = word_at(walk, thread + walk->runtime.java.thread_next);
	} else {
		thread = word_at(walk, java->next);
		java->next += 8;
	}
	return java_thread_try(handle, thread);
}

DEFINE_REPETITION(java_list_search, java_list_step)

/*
 * Sets java->thread, trying @likely first, and returns its state; or 0 if it is no JavaThread. The
 * threads of the collector are not in the list, and have something else in the place of a state.
 */
WALKER int java_thread_find(walk_handle handle, uint64_t likely)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	struct search_result *cached;
	struct java_walk *java;
	uint32_t state;

	if (!walk)
		return 0;
	layout = &walk->runtime.java;
	java = &walk->java;
	java->thread = 0;
	cached = search_cache_entry(walk, key_mix(walk->seed, walk->tid));
	if (!java_thread_try(handle, likely) &&
	    !(cached->key == walk->search_key && java_thread_try(handle, cached->value)) &&
	    !java_control_block_search(handle)) {
		java->next = word_at(walk, walk->end.base + layout->threads);
		java->left = UINT32_MAX;
		if (!layout->thread_next) {
			java->left = (uint32_t)word_at(walk, java->next + layout->list_length);
			java->next = word_at(walk, java->next + layout->list_threads);
		}
		java_list_search(handle);
	}
	if (!java->thread)
		return 0;
	*cached = (struct search_result){ .key = walk->search_key, .value = java->thread };
	state = word_at(walk, java->thread + layout->thread_state);
	return state >= JAVA_STATE_IN_NATIVE && state <= JAVA_STATE_LAST ? (int)state : 0;
}
