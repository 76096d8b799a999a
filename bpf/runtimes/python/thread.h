/*
 * Finds the state that a CPython thread is executing. Include bpf/runtimes/walkers.h instead.
 *
 * A state names the thread that made it, and a server such as uWSGI lends it to another. But from
 * 3.10, a state that executes leads to an anchor: an address on the native stack of its user.
 */
#pragma once

#include "bpf/runtimes/walk.h"
#include "bpf/unwind/thread_stack.h"

/* A search of up to this many steps is as quick as the search cache, so it is not cached. */
#define PYTHON_SHORT_SEARCH 4

#define PYTHON_FRAME_SIZE 128

/* How many of a state's frames are followed to its anchor. */
#define PYTHON_MAX_PROBES 1024

enum python_search {
	PYTHON_SEARCHING,
	PYTHON_FOUND,
	PYTHON_NOT_FOUND,
};

INLINE bool python_is_on_stack(const struct runtime_walk *walk, uint64_t address)
{
	return address - walk->stack_pointer < walk->stack_size;
}

/* Tests the frame that object_read() has read last. */
INLINE bool python_is_entry_frame(const struct runtime_walk *walk)
{
	const struct python_layout *layout = &walk->runtime.python;

	return layout->frames == PYTHON_ENTRY_FRAMES &&
	       object_byte(walk, layout->frame_owner) >= layout->first_native_owner;
}

/* The caller of that frame, or 0. */
INLINE uint64_t python_frame_caller(const struct runtime_walk *walk)
{
	uint64_t caller = object_word(walk, walk->runtime.python.frame_previous);

	return caller == walk->python.base_frame ? 0 : caller;
}

/* Whether the last state is the running thread's. @anchor is 0 if it is unknown. */
INLINE bool python_is_own(const struct runtime_walk *walk, uint64_t anchor)
{
	if (anchor && walk->stack_size)
		return python_is_on_stack(walk, anchor);
	return walk->python.has_own_id && !walk->python.is_id_shared;
}

/*
 * Reads a state, and sets the first frame. Returns whether the state is the running thread's and
 * has a frame. If only its frames can tell, it sets the probe and returns false.
 */
WALKER int python_thread_try(walk_handle handle, uint64_t thread)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct python_layout *layout;
	struct python_walk *python;
	uint64_t id;

	if (!walk)
		return false;
	layout = &walk->runtime.python;
	python = &walk->python;
	python->thread = python->probe = python->probes = 0;
	if (!object_read(handle, thread, OBJECT_SIZE))
		return false;
	id = object_word(walk, layout->thread_id);
	python->thread = object_word(walk, layout->thread_next);
	python->has_own_id = walk->thread_pointer - id < MAX_THREAD_BLOCK_SIZE;
	python->is_id_shared = id == python->thread_id;
	python->may_be_lent |= python->is_id_shared;
	python->thread_id = id;
	python->c_frame = layout->thread_c_frame ? object_word(walk, layout->thread_c_frame) : 0;
	/*
	 * A thread may be inside a lent state of a sub-interpreter, and have its own further out.
	 */
	if (!python->has_own_id && !python->ignores_ids &&
	    !(python->interpreter && python_is_on_stack(walk, python->c_frame)))
		return false;

	walk->address = thread;
	python->frame = layout->thread_frame ?
				object_word(walk, layout->thread_frame) :
				word_at(walk, python->c_frame + layout->c_frame_frame);
	python->base_frame =
		layout->thread_base_frame ? object_word(walk, layout->thread_base_frame) : 0;
	if (!python->frame || python->frame == python->base_frame)
		return false;
	if (python->has_own_id && python->thread && python->thread != thread &&
	    word_at(walk, python->thread + layout->thread_id) == python->thread_id)
		python->is_id_shared = true;
	if (layout->thread_c_frame || layout->frames != PYTHON_ENTRY_FRAMES || !walk->stack_size ||
	    (python_is_own(walk, 0) && !python->interpreter && !python->is_outer))
		return python_is_own(walk, python->c_frame);
	python->probe = python->frame;
	return false;
}

/* From 3.13, the anchor is the first entry frame. Returns whether it is the running thread's. */
WALKER int python_probe_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t frame;

	if (!walk)
		return false;
	frame = walk->python.probe;
	walk->python.probe = 0;
	if (++walk->python.probes > PYTHON_MAX_PROBES ||
	    !object_read(handle, frame, PYTHON_FRAME_SIZE))
		return python_is_own(walk, 0);
	if (python_is_entry_frame(walk))
		return python_is_own(walk, frame);
	walk->python.probe = python_frame_caller(walk);
	return !walk->python.probe && python_is_own(walk, 0);
}

INLINE void python_search_begin(struct runtime_walk *walk, bool ignores_ids)
{
	struct python_walk *python = &walk->python;

	python->thread = python->thread_id = python->probe = python->interpreters = 0;
	python->interpreter = python->newest;
	python->ignores_ids = ignores_ids;
}

/*
 * Whether a thread that no state names is looked for by its stack. On arm64 with musl, the kernel
 * side knows a new program's thread pointer only after its first switch.
 */
INLINE bool python_needs_second_pass(const struct runtime_walk *walk)
{
	const struct python_walk *python = &walk->python;

	return !python->ignores_ids && !python->is_outer && walk->stack_size &&
	       (python->may_be_lent || python->interpreters > 1 ||
		(ARCH_HAS_LINK_REGISTER && walk->is_main_thread && python->searched == 1));
}

#ifndef __bpf__
/* A search that has come this far looks for a shortcut. */
#define PYTHON_LONG_SEARCH 64

/*
 * CPython keeps each thread's state under a pthread key, and glibc has the first keys in the
 * control block. Without this, reading all threads from outside takes time by the square of their
 * number.
 */
WALKER int python_control_block_search(walk_handle handle, struct runtime_walk *walk)
{
	struct python_walk before = walk->python;

	for (uint64_t offset = 0; offset < CONTROL_BLOCK_SIZE; offset += 8) {
		uint64_t state = word_at(walk, control_block_start(walk->thread_pointer) + offset);
		bool is_found;

		if (state % 8 || state <= UINT16_MAX ||
		    state - walk->stack_pointer < walk->stack_size + MAX_THREAD_BLOCK_SIZE ||
		    walk->thread_pointer - word_at(walk, state + walk->runtime.python.thread_id) >=
			    MAX_THREAD_BLOCK_SIZE)
			continue;
		is_found = python_thread_try(handle, state);
		while (!is_found && walk->python.probe)
			is_found = python_probe_step(handle);
		if (is_found)
			return true;
		walk->python = before;
	}
	return false;
}
#endif

WALKER int python_search_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct python_walk *python;

	if (!walk)
		return PYTHON_NOT_FOUND;
	python = &walk->python;
	python->searched += python->probe || python->thread;
#ifndef __bpf__
	if (python->searched == PYTHON_LONG_SEARCH && python->interpreters == 1 &&
	    !python->interpreter && !python->is_outer && python_control_block_search(handle, walk))
		return PYTHON_FOUND;
#endif
	if (python->probe)
		return python_probe_step(handle) ? PYTHON_FOUND : PYTHON_SEARCHING;
	if (python->thread)
		return python_thread_try(handle, python->thread) ? PYTHON_FOUND : PYTHON_SEARCHING;
	if (!python->interpreter) {
		if (!python_needs_second_pass(walk))
			return PYTHON_NOT_FOUND;
		python_search_begin(walk, true);
		return PYTHON_SEARCHING;
	}
	python->interpreters++;
	python->thread_id = 0;
	python->thread =
		word_at(walk, python->interpreter + walk->runtime.python.interpreter_threads);
	python->interpreter =
		word_at(walk, python->interpreter + walk->runtime.python.interpreter_next);
	return PYTHON_SEARCHING;
}

DEFINE_REPETITION(python_search, python_search_step)

/*
 * The lists of threads say nothing of the GIL, and need no knowledge of the C library. The newest
 * interpreter is first, so a thread that is in several is found in the innermost. A cached result
 * is not probed, since the walk checks the first anchor as it passes.
 */
INLINE bool python_thread_find(walk_handle handle, struct runtime_walk *walk)
{
	struct python_walk *python = &walk->python;
	struct search_result *cached;

	python->newest = word_at(walk, walk->end.base + walk->runtime.root +
					       walk->runtime.python.runtime_interpreters);
	cached = search_cache_entry(walk, key_mix(key_mix(walk->seed, walk->tid), python->newest));
	python->is_outer = false;
	python_search_begin(walk, true);
	if (cached->key == walk->search_key &&
	    (python_thread_try(handle, cached->value) || python->probe)) {
		python->interpreter =
			word_at(walk, python->newest + walk->runtime.python.interpreter_next);
		return true;
	}
	python->searched = python->may_be_lent = 0;
	python_search_begin(walk, false);
	if (python_search(handle) != PYTHON_FOUND)
		return false;
	if (python->searched > PYTHON_SHORT_SEARCH && python->interpreters == 1)
		*cached = (struct search_result){ walk->search_key, walk->address };
	return true;
}

/*
 * After the frames of a sub-interpreter, finds the state whose code has called into it. That is in
 * an older interpreter, and its anchors are further out on the same stack.
 */
WALKER int python_outer_thread_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct python_walk *python;

	if (!walk)
		return false;
	python = &walk->python;
	if (!python->interpreter || !python_is_on_stack(walk, python->anchor))
		return false;
	walk->stack_size -= python->anchor + 1 - walk->stack_pointer;
	walk->stack_pointer = python->anchor + 1;
	python->thread = python->probe = python->ignores_ids = 0;
	python->is_outer = true;
	return walk->stack_size && python_search(handle) == PYTHON_FOUND;
}
