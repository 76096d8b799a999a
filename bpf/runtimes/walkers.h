/* Walks the frames of any runtime. bpf/runtimes/walk.h says what must be defined first. */
#pragma once

#include "bpf/runtimes/python/python.h"
#include "bpf/runtimes/ruby/ruby.h"

/* A runtime has a function that begins a walk, and one that repeats its step. */
#define RUNTIME_WALK(runtime_kind, name, title)           \
	if (walk->runtime.kind == RUNTIME_##runtime_kind) \
		stop = name##_begin(handle) ?: name##_steps(handle);

/* A thread is taken to have used less of its stack than this. */
#define MAX_USED_STACK (64UL << 20)

/* glibc and musl put a thread's control block just above its stack. */
INLINE uint64_t stack_size_find(const struct runtime_walk *walk)
{
	uint64_t top = walk->is_main_thread ? walk->main_stack_top : walk->thread_pointer;

	return top - walk->stack_pointer < MAX_USED_STACK ? top - walk->stack_pointer : 0;
}

/* Sends the frames, if there is anything to say. Returns whether it did. */
INLINE bool runtime_walk(walk_handle handle, struct runtime_walk *walk)
{
	int stop = STOP_WHOLE;

	walk->depth = walk->sent = walk->links = walk->checkpoint = 0;
	walk->stack_size = stack_size_find(walk);
	walk->serial++;
	walk->read_budget = READ_BUDGET;
	walk->piece_budget = PIECE_BUDGET;
	walk->piece.piece.kind = walk->runtime.kind;
	walk->piece.piece.version = walk->runtime.version;
	walk->end.stack_start = 0;
	walk->end.depth = MAX_INTERPRETED_FRAMES;
	RUNTIMES(RUNTIME_WALK)
	if (stop == STOP_INTERPRETER)
		search_cache_entry(walk, walk->search_key)->key = 0;
	if (stop == STOP_WHOLE && !walk->depth && !walk->end.stack_start)
		return false;

	if (walk->end.depth > walk->depth)
		walk->end.depth = walk->depth;
	walk->end.stop = stop && walk->read_budget >= 0 ? stop : STOP_TOO_DEEP;
	walk->frames.end = walk->end;
	stop = frames_send(handle, walk, walk->depth - walk->sent);
	walk->frames.end.stop = STOP_NONE;
	return stop;
}
