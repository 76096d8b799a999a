/*
 * Walks the frames of the runtime that RUNTIME names, or without that of any. bpf/runtimes/walk.h
 * says what must be defined first.
 */
#pragma once

#define TEXT_OF(token) #token
#define TEXT(macro) TEXT_OF(macro)
#define JOIN_OF(a, b) a##b
#define JOIN(macro, suffix) JOIN_OF(macro, suffix)

/*
 * A runtime has three functions: NAME_prepare() comes before the native walk, NAME_begin() finds
 * the first frame, and NAME_steps() repeats its step.
 */
#ifdef RUNTIME
// clang-format off
#include TEXT(bpf/runtimes/RUNTIME/RUNTIME.h)
// clang-format on
#define RUNTIME_FUNCTION(walk, function) JOIN(RUNTIME, _##function)
#define RUNTIME_KIND_BY_NAME(kind, name, ...) KIND_OF_##name = RUNTIME_##kind,

enum {
	RUNTIMES(RUNTIME_KIND_BY_NAME)
};

INLINE bool runtime_is_built(uint32_t kind)
{
	return kind == JOIN(KIND_OF_, RUNTIME);
}
#else
#include "bpf/runtimes/dotnet/dotnet.h"
#include "bpf/runtimes/erlang/erlang.h"
#include "bpf/runtimes/java/java.h"
#include "bpf/runtimes/javascript/javascript.h"
#include "bpf/runtimes/lua/lua.h"
#include "bpf/runtimes/perl/perl.h"
#include "bpf/runtimes/php/php.h"
#include "bpf/runtimes/python/python.h"
#include "bpf/runtimes/ruby/ruby.h"

#define WALKER_ROW(kind, name, ...) \
	[RUNTIME_##kind] = { name##_prepare, name##_begin, name##_steps },

static const struct {
	int (*prepare)(walk_handle handle);
	int (*begin)(walk_handle handle);
	int (*steps)(walk_handle handle);
} walkers[RUNTIME_KINDS] = { RUNTIMES(WALKER_ROW) };

#define RUNTIME_FUNCTION(walk, function) walkers[(walk)->runtime.kind].function
#endif

/* A thread is taken to have used less of its stack than this. */
#define MAX_USED_STACK (64UL << 20)

/* glibc and musl put a thread's control block just above its stack. */
INLINE uint64_t stack_size_find(const struct runtime_walk *walk)
{
	uint64_t top = walk->is_main_thread ? walk->main_stack_top : walk->thread_pointer;

	return top - walk->stack_pointer < MAX_USED_STACK ? top - walk->stack_pointer : 0;
}

/* Call it once the walk has its runtime, its base and its seed. */
INLINE void runtime_prepare(walk_handle handle, struct runtime_walk *walk)
{
	walk->read_budget = READ_BUDGET;
	walk->end.code_size = walk->end.first_frame = 0;
	RUNTIME_FUNCTION(walk, prepare)(handle);
}

/* Sends the frames, if there is anything to say. Returns whether it did. */
INLINE bool runtime_walk(walk_handle handle, struct runtime_walk *walk)
{
	int stop;

	walk->depth = walk->sent = walk->links = walk->checkpoint = 0;
	walk->stack_size = stack_size_find(walk);
	walk->serial++;
	walk->runs = walk->runs_crossed = walk->stack_buffer_size = walk->is_urgent = 0;
	walk->piece_budget = PIECE_BUDGET;
	walk->piece.piece.kind = walk->runtime.kind;
	walk->piece.piece.version = walk->runtime.version;
	walk->end.stack_start = 0;
	walk->end.depth = MAX_INTERPRETED_FRAMES;
	stop = RUNTIME_FUNCTION(walk, begin)(handle) ?: RUNTIME_FUNCTION(walk, steps)(handle);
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
