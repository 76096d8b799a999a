/* Finds a thread's scheduler and its Erlang process. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/stack.h"

/*
 * The scheduler is under one of the first pthread keys. On x86-64, glibc has their values in the
 * thread's control block, each after a serial number, and musl points at them from there.
 */
#define ERLANG_SEARCHED_KEYS 32
#define ERLANG_GLIBC_FIRST_VALUE 0x318
#define ERLANG_MUSL_VALUES 0x80

/* How many words of the scheduler's stack are searched for a process, and of that for its mark. */
#define ERLANG_SEARCHED_WORDS 128
#define ERLANG_PROCESS_TAIL 0x280

WALKER int erlang_scheduler_try(walk_handle handle, uint64_t slot)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t scheduler = walk ? stack_word(handle, walk, slot) : 0;

	if (!walk || scheduler < TARGET_PAGE_SIZE || scheduler % 8 ||
	    word_at(walk, scheduler + ERLANG_SCHEDULER_THREAD) != walk->thread_pointer)
		return false;
	walk->erlang.scheduler = scheduler;
	return true;
}

/* Returns false if the thread is no scheduler. */
WALKER int erlang_scheduler_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t values;

	if (!walk)
		return false;
	for (uint64_t i = 0; i < ERLANG_SEARCHED_KEYS; i++)
		if (erlang_scheduler_try(handle,
					 walk->thread_pointer + ERLANG_GLIBC_FIRST_VALUE + 16 * i))
			return true;
	values = word_at(walk, walk->thread_pointer + ERLANG_MUSL_VALUES);
	if (values - walk->thread_pointer > TARGET_PAGE_SIZE)
		return false;
	for (uint64_t i = 0; i < ERLANG_SEARCHED_KEYS; i++)
		if (erlang_scheduler_try(handle, values + 8 * i))
			return true;
	return false;
}

/* Makes @process the walk's, with the stack pointer that it has saved. */
WALKER int erlang_process_load(walk_handle handle, uint64_t process)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t heap;

	if (!walk)
		return false;
	heap = walk->runtime.erlang.process_heap;
	if (!object_read(handle, process, heap + 16))
		return false;
	walk->erlang.process = process;
	walk->erlang.stack = object_word(walk, ERLANG_PROCESS_STACK);
	walk->erlang.heap = object_word(walk, heap);
	walk->erlang.stack_end = object_word(walk, heap + 8);
	return true;
}

INLINE bool erlang_stack_holds(const struct erlang_walk *erlang, uint64_t address)
{
	return address % 8 == 0 && address >= erlang->heap && address < erlang->stack_end;
}

/* Whether the word at @slot is the process that runs here. Only that points at the scheduler. */
WALKER int erlang_process_try(walk_handle handle, uint64_t slot, uint64_t stand_in)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t process = walk ? stack_word(handle, walk, slot) : 0;

	if (!walk || process == stand_in || !erlang_process_load(handle, process) ||
	    !erlang_stack_holds(&walk->erlang, walk->erlang.stack) ||
	    !object_read(handle, process + ERLANG_PROCESS_TAIL, OBJECT_SIZE))
		return false;
	for (uint32_t i = 0; i < OBJECT_SIZE / 8; i++)
		if (walk->object_words[i] == walk->erlang.scheduler)
			return true;
	return false;
}

/*
 * While a match specification runs, as in ets:select(), the scheduler names a stand-in for its
 * process. The built-in has the real one in its frames, which are below @registers.
 */
WALKER int erlang_process_search(walk_handle handle, uint64_t registers, uint64_t stand_in)
{
	for (uint64_t i = 2; i < ERLANG_SEARCHED_WORDS; i++)
		if (erlang_process_try(handle, registers - 8 * i, stand_in))
			return true;
	return false;
}
