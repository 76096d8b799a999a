/*
 * Walks the stack of the Erlang process that a scheduler is running. Its frames are one run, which
 * is the root of the sample's stack. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/erlang/code.h"
#include "bpf/runtimes/erlang/functions.h"
#include "bpf/runtimes/erlang/scheduler.h"

/* Body recursion makes stacks of any size. No more than this is scanned. */
#define ERLANG_MAX_SCANNED (256UL << 10)
#define ERLANG_WORDS_PER_STEP 32

/* Shared code pushes at most this much on top of its return address. */
#define ERLANG_MAX_SHARED_FRAME 32

/* What a scheduler's own frames take of its stack, at most. */
#define ERLANG_MAX_NATIVE_STACK (64UL << 20)

/* Returns an enum stop. */
INLINE int erlang_run_end(struct runtime_walk *walk)
{
	return run_hand_back(walk, ANCHOR_IS_ROOT) ?: STOP_WHOLE;
}

/* Ends the stack with the frame for work that is no process's. Its definition has no parts. */
WALKER int erlang_scheduler_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return STOP_BUSY;
	walk->key = key_mix(walk->host_seed, RUNTIME_ERLANG);
	if (!key_is_defined(handle))
		definition_end(handle, 0);
	return frame_add(handle, walk->key, POSITION_UNKNOWN) ?: erlang_run_end(walk);
}

/*
 * Adds the function that has the instruction at @address, and will go on at @resume. As in the
 * BEAM's own backtraces, code in no module has no frame. Returns an enum stop.
 */
INLINE int erlang_frame_add(walk_handle handle, struct runtime_walk *walk, uint64_t address,
			    uint64_t resume)
{
	int result = erlang_place_find(handle, address);
	struct erlang_walk *erlang = &walk->erlang;

	if (result != ERLANG_FOUND)
		return result == ERLANG_NOT_CODE ? STOP_NONE : STOP_INTERPRETER;
	if (erlang->is_top_unsettled)
		erlang_top_frame_skip(handle, resume);
	erlang->is_top_unsettled = erlang->unaligned_end = 0;
	erlang->callee = address + 1;
	return frame_add(handle, erlang->place.key, erlang->place.position);
}

/*
 * Moves past the next word of the stack, and returns whether that may be a return address. As in
 * the BEAM's own backtraces, calls from one place in a row are one frame.
 */
WALKER int erlang_word_scan(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct erlang_walk *erlang;
	uint64_t word;

	if (!walk || walk->erlang.stack >= walk->erlang.scan_end)
		return false;
	erlang = &walk->erlang;
	word = stack_word(handle, walk, erlang->stack);
	erlang->stack += 8;
	if (word & ERLANG_PRIMARY_MASK && erlang->stack > erlang->unaligned_end)
		return false;
	/* A saved frame pointer is into the stack. */
	return word != erlang->callee && !erlang_stack_holds(erlang, word);
}

/* Sets the code whose frame is the next. Returns STOP_NONE. */
INLINE int erlang_next_set(struct erlang_walk *erlang, uint64_t address, uint64_t resume)
{
	erlang->next = address;
	erlang->next_resume = resume;
	return STOP_NONE;
}

/* All stacks of one BEAM end with the same return address, which the search cache keeps. */
INLINE void erlang_exit_note(walk_handle handle, struct runtime_walk *walk)
{
	*search_cache_entry(walk, walk->seed) = (struct search_result){
		.key = walk->seed, .value = stack_word(handle, walk, walk->erlang.stack_end - 8)
	};
}

/*
 * Whether the stack pointer that the process has saved can be scanned from. The collector moves the
 * stack, and frees the old heap before it notes the new one's bounds.
 */
INLINE bool erlang_saved_stack_bound(struct runtime_walk *walk)
{
	const struct search_result *known = search_cache_entry(walk, walk->seed);
	struct erlang_walk *erlang = &walk->erlang;

	if (erlang_stack_holds(erlang, erlang->stack))
		return true;
	erlang->exit = known->value;
	erlang->heap = erlang->stack;
	erlang->stack_end = erlang->stack + ERLANG_MAX_SCANNED + 8;
	return known->key == walk->seed && erlang->stack % 8 == 0;
}

/* Scans up to the next return address. Returns an enum stop. */
WALKER int erlang_next_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return STOP_BUSY;
	for (uint32_t i = 0; i < ERLANG_WORDS_PER_STEP; i++) {
		if (!erlang_word_scan(handle))
			continue;
		if (!walk->stack_buffer_size)
			return STOP_INTERPRETER;
		if (walk->word == walk->erlang.exit && walk->word)
			walk->erlang.stack_end = walk->erlang.scan_end = walk->erlang.stack;
		return erlang_next_set(&walk->erlang, walk->word - 1, walk->word);
	}
	if (walk->erlang.stack < walk->erlang.scan_end)
		return STOP_NONE;
	if (walk->erlang.stack < walk->erlang.stack_end)
		return STOP_TOO_DEEP;
	erlang_exit_note(handle, walk);
	/* The process is starting or ending, or its first function has called shared code last. */
	return walk->depth ? erlang_run_end(walk) : erlang_scheduler_add(handle);
}

/* Returns an enum stop. */
WALKER int erlang_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t resume;
	int stop;

	if (!walk)
		return STOP_BUSY;
	stop = walk->erlang.next_resume ? STOP_NONE : erlang_next_find(handle);
	resume = walk->erlang.next_resume;
	walk->erlang.next_resume = 0;
	return stop || !resume ? stop : erlang_frame_add(handle, walk, walk->erlang.next, resume);
}

DEFINE_REPETITION(erlang_steps, erlang_step)

/*
 * Adds the NIF or built-in whose names are at @names. They are in its module, unless the call has
 * been scheduled. Returns an enum stop.
 */
INLINE int erlang_native_function_add(walk_handle handle, struct runtime_walk *walk, uint64_t names)
{
	walk->erlang.file = 0;
	if (!erlang_function_define(handle, names, 0))
		return STOP_INTERPRETER;
	return frame_add(handle, walk->key, POSITION_UNKNOWN);
}

/* A dirty scheduler runs no generated code: only a NIF, a built-in or a collection of garbage. */
INLINE int erlang_dirty_top_add(walk_handle handle, struct runtime_walk *walk)
{
	const struct erlang_layout *layout = &walk->runtime.erlang;
	uint64_t resume = word_at(walk, walk->erlang.process + layout->process_resume);
	uint64_t names = word_at(walk, walk->erlang.process + layout->process_current);

	/* The scheduler still names a process that it has handed back. */
	if (!(word_at(walk, walk->erlang.process + layout->process_state) & ERLANG_RUNS_DIRTY))
		return erlang_scheduler_add(handle);
	if (!erlang_saved_stack_bound(walk))
		return STOP_INTERPRETER;
	if (resume == names + ERLANG_NAMES_SIZE)
		return erlang_native_function_add(handle, walk, names);
	return erlang_next_set(&walk->erlang, resume, resume);
}

/* For generated code that is on the process's own stack. */
INLINE int erlang_leaf_set(struct runtime_walk *walk)
{
	struct erlang_walk *erlang = &walk->erlang;

	erlang->is_top_unsettled = true;
	erlang->unaligned_end = erlang->stack + ERLANG_MAX_SHARED_FRAME;
	return erlang_next_set(erlang, walk->state.pc, walk->state.pc);
}

/*
 * For generated code that has moved to the scheduler's stack, whose top is at @registers, to call
 * C. The native walk may have lacked a table before it came there. Returns an enum stop.
 */
WALKER int erlang_caller_add(walk_handle handle, uint64_t registers)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct unwind_state *state;
	struct erlang_walk *erlang;
	uint64_t resume;
	bool is_there;
	int kind;

	if (!walk)
		return STOP_BUSY;
	erlang = &walk->erlang;
	state = &walk->state;
	is_there = state->registers[ARCH_SP] == registers;
	resume = is_there ? state->pc + state->is_in_call : word_at(walk, registers - 8);
	kind = erlang_call_classify(handle, resume);
	if (kind == ERLANG_CALL_SAVES_IN_PROCESS &&
	    erlang_function_find(handle, resume - 1) == ERLANG_NOT_CODE)
		kind = erlang_shared_call_classify(handle, resume);
	if (kind == ERLANG_CALL_OF_SCHEDULER)
		return erlang_scheduler_add(handle);
	if (kind == ERLANG_CALL_SAVES_IN_REGISTER) {
		if (!is_there || !(state->known & REGISTER_BIT(ARCH_FP)))
			return STOP_INTERPRETER;
		erlang->stack = state->registers[ARCH_FP];
		erlang->is_top_unsettled = true;
	}
	if (!kind || !(erlang->is_top_unsettled ? erlang_stack_holds(erlang, erlang->stack) :
						  erlang_saved_stack_bound(walk)))
		return STOP_INTERPRETER;
	if (kind == ERLANG_CALL_OF_NATIVE_FUNCTION)
		return erlang_native_function_add(
			handle, walk,
			word_at(walk, erlang->process + walk->runtime.erlang.process_current));
	erlang->unaligned_end = erlang->stack + ERLANG_MAX_SHARED_FRAME;
	return erlang_next_set(erlang, resume - 1, resume);
}

/* Finds the innermost frame, and sets where the scan begins. Returns an enum stop. */
WALKER int erlang_top_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t registers, process, stand_in, sp;
	bool is_dirty, is_on_own_stack;

	if (!walk || !object_read(handle, walk->erlang.scheduler, ERLANG_SCHEDULER_TYPE + 4))
		return STOP_INTERPRETER;
	registers = walk->object_words[ERLANG_SCHEDULER_REGISTERS / 8];
	process = walk->object_words[ERLANG_SCHEDULER_PROCESS / 8];
	stand_in = walk->object_words[ERLANG_SCHEDULER_MATCH_PROCESS / 8];
	is_dirty = walk->object_halves[ERLANG_SCHEDULER_TYPE / 4];
	sp = walk->state.registers[ARCH_SP];
	is_on_own_stack = registers - sp < ERLANG_MAX_NATIVE_STACK;
	/* The thread has not begun to schedule. */
	if (!registers)
		return STOP_WHOLE;
	if (!process)
		return erlang_scheduler_add(handle);
	if (process == stand_in ? is_dirty || !erlang_process_search(handle, registers, stand_in) :
				  !erlang_process_load(handle, process))
		return STOP_INTERPRETER;
	if (!erlang_modules_load(walk))
		return STOP_INTERPRETER;
	if (is_dirty)
		return erlang_dirty_top_add(handle, walk);
	if (erlang_stack_holds(&walk->erlang, sp)) {
		walk->erlang.stack = sp;
		return erlang_leaf_set(walk);
	}
	if (!is_on_own_stack)
		return STOP_INTERPRETER;
	/* Generated code below that is a NIF's own. */
	walk->end.first_frame = registers;
	return erlang_caller_add(handle, registers);
}

/* Starts where the native walk has stopped. Returns an enum stop. */
WALKER int erlang_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct erlang_walk *erlang;
	int stop;

	if (!walk)
		return STOP_BUSY;
	if (!erlang_scheduler_find(handle))
		return STOP_WHOLE;
	erlang = &walk->erlang;
	erlang->exit = erlang->next_resume = 0;
	erlang->callee = erlang->is_top_unsettled = erlang->unaligned_end = 0;
	stop = erlang_top_add(handle);
	erlang->scan_end = erlang->stack_end - erlang->stack > ERLANG_MAX_SCANNED ?
				   erlang->stack + ERLANG_MAX_SCANNED :
				   erlang->stack_end;
	return stop;
}

/* The walker takes over all generated code, and the loop of the dirty schedulers. */
INLINE int erlang_prepare(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->end.code_start = walk->end.base + walk->runtime.builtins_start;
	walk->end.code_size = walk->runtime.builtins_size;
	return 0;
}
