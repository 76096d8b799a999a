/*
 * What is read from the code that the BEAM generates for x86-64. Include bpf/runtimes/walkers.h
 * instead.
 */
#pragma once

#include "bpf/runtimes/stack.h"
#include "bpf/unwind/code_fetch.h"

/* The first three bytes of instructions. r13 is the process, and rbx the scheduler's registers. */
#define ERLANG_LEAVE_BY_REGISTER 0xec8948 /* mov %rbp, %rsp */
#define ERLANG_LEAVE_BY_PROCESS 0x658b49  /* mov N(%r13), %rsp */
#define ERLANG_ENTER_NEAR 0x638d48	  /* lea -N(%rbx), %rsp */
#define ERLANG_ENTER_FAR 0xa38d48	  /* the same, with a longer N */
#define ERLANG_TAKE_PROCESS 0xc58949	  /* mov %rax, %r13, after erts_schedule() */
#define ERLANG_LOAD_NIF 0x4e8b4c	  /* mov N(%rsi), %r9, the last argument for a NIF */
#define ERLANG_NOTE_BUILTIN 0xb58949	  /* mov %rsi, N(%r13), where N is that of `current` */

/* How many bytes of code are searched, before and after a call of C. */
#define ERLANG_CODE_BEHIND 192
#define ERLANG_CODE_AHEAD 240UL
#define ERLANG_BLOCKS_AHEAD 8
#define ERLANG_NATIVE_CALL_SIZE 96

#define ERLANG_MAX_FOLLOWED 192

/* The four bytes at @offset of the walk's object. */
INLINE uint32_t erlang_code_at(const struct runtime_walk *walk, uint64_t offset)
{
	OPAQUE(offset);
	if (offset > OBJECT_SIZE - 4)
		return 0;
	return walk->object[offset] | walk->object[offset + 1] << 8 |
	       walk->object[offset + 2] << 16 | (uint32_t)walk->object[offset + 3] << 24;
}

/* The kind of call whose way back to the Erlang stack is at @offset of the walk's object. */
WALKER int erlang_exit_at(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t code = walk ? erlang_code_at(walk, offset) : 0;

	if (code == (ERLANG_PROCESS_STACK << 24 | ERLANG_LEAVE_BY_PROCESS))
		return ERLANG_CALL_SAVES_IN_PROCESS;
	code &= 0xffffff;
	if (code == ERLANG_LEAVE_BY_REGISTER)
		return ERLANG_CALL_SAVES_IN_REGISTER;
	return code == ERLANG_TAKE_PROCESS ? ERLANG_CALL_OF_SCHEDULER : ERLANG_CALL_UNKNOWN;
}

/* The same for what leads to a call. */
WALKER int erlang_entry_at(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t code = walk ? erlang_code_at(walk, offset) & 0xffffff : 0;

	if (code == ERLANG_LOAD_NIF)
		return ERLANG_CALL_OF_NATIVE_FUNCTION;
	if (code == ERLANG_ENTER_NEAR || code == ERLANG_ENTER_FAR)
		return ERLANG_CALL_SAVES_IN_PROCESS;
	return code == ERLANG_TAKE_PROCESS ? ERLANG_CALL_OF_SCHEDULER : ERLANG_CALL_UNKNOWN;
}

WALKER int erlang_notes_builtin_at(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk && (erlang_code_at(walk, offset) & 0xffffff) == ERLANG_NOTE_BUILTIN &&
	       erlang_code_at(walk, offset + 3) == walk->runtime.erlang.process_current;
}

/* The first way back in one block of code from @pc. */
WALKER int erlang_exit_search(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	int kind = ERLANG_CALL_UNKNOWN;

	if (!walk || !object_read(handle, pc & ~7UL, OBJECT_SIZE))
		return ERLANG_CALL_UNKNOWN;
	for (uint64_t i = 0; i < ERLANG_CODE_AHEAD && !kind; i++)
		kind = erlang_exit_at(handle, pc % 8 + i);
	return kind;
}

/*
 * For code at @pc that runs on the scheduler's stack. Code that builds a binary stays there for
 * many calls. Returns an enum erlang_call_kind.
 */
INLINE int erlang_call_classify(walk_handle handle, uint64_t pc)
{
	int kind = ERLANG_CALL_UNKNOWN;

	for (uint64_t i = 0; i < ERLANG_BLOCKS_AHEAD && !kind; i++)
		kind = erlang_exit_search(handle, pc + i * ERLANG_CODE_AHEAD);
	return kind;
}

/*
 * Tells the calls of shared code that save the stack pointer in the process apart: the scheduler's
 * own, and those of a NIF or of a built-in that has no function of its own to return to.
 */
WALKER int erlang_shared_call_classify(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	int kind = ERLANG_CALL_UNKNOWN;

	if (!walk ||
	    !walk_read(walk, walk->object, ERLANG_CODE_BEHIND + 4, pc - ERLANG_CODE_BEHIND))
		return ERLANG_CALL_SAVES_IN_PROCESS;
	for (uint64_t i = 1; i <= ERLANG_CODE_BEHIND && !kind; i++)
		kind = erlang_entry_at(handle, ERLANG_CODE_BEHIND - i);
	if (kind && kind != ERLANG_CALL_SAVES_IN_PROCESS)
		return kind;
	for (uint64_t i = 1; i <= ERLANG_NATIVE_CALL_SIZE; i++)
		if (erlang_notes_builtin_at(handle, ERLANG_CODE_BEHIND - i))
			return ERLANG_CALL_OF_NATIVE_FUNCTION;
	return ERLANG_CALL_SAVES_IN_PROCESS;
}

enum erlang_path {
	ERLANG_PATH_GOES_ON,
	ERLANG_PATH_LEAVES,	      /* the function, so all of the frame has been freed */
	ERLANG_PATH_LEAVES_BY_RECORD, /* as with +JPperf true */
	ERLANG_PATH_ENDS,
};

/* Follows one instruction of the walk's function, and takes no branch. */
WALKER int erlang_instruction_follow(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct code_scan *scan = code_scan_of(handle);
	const struct code_effect *effect;
	const struct erlang_place *place;

	if (!walk || !scan)
		return ERLANG_PATH_ENDS;
	effect = &scan->effect;
	place = &walk->erlang.place;
	code_fetch(handle);
	code_decode(handle);
	if (effect->sp_origin == SP_FROM_FP && effect->action == ACTION_RESTORE_FP)
		return ERLANG_PATH_LEAVES_BY_RECORD;
	/* Any other origin is a move to the scheduler's stack, or back. */
	if (effect->sp_origin == SP_FROM_ITSELF) {
		/* The function has no frame yet. */
		if (effect->sp_change < 0 && effect->action != ACTION_PUSH)
			return ERLANG_PATH_ENDS;
		walk->erlang.frame_size += (int64_t)effect->sp_change;
	}
	if (effect->flow == CODE_STOPS)
		return ERLANG_PATH_ENDS;
	if (effect->flow > CODE_JUMPS && effect->flow != CODE_CALLS)
		return ERLANG_PATH_LEAVES;
	scan->path.pc += effect->flow == CODE_JUMPS ? (int64_t)effect->target : effect->length;
	if (scan->path.pc > place->function_start + ERLANG_INFO_SIZE &&
	    scan->path.pc < place->function_end)
		return ERLANG_PATH_GOES_ON;
	return effect->flow == CODE_JUMPS ? ERLANG_PATH_LEAVES : ERLANG_PATH_ENDS;
}

/*
 * A function writes the slots of its frame only before it calls or collects garbage. Until then
 * they hold what earlier calls have left, with their return addresses. So the innermost frame is
 * passed over, by the size that the code from @pc on will free.
 */
WALKER int erlang_top_frame_skip(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	struct code_scan *scan = code_scan_of(handle);
	int path = ERLANG_PATH_GOES_ON;
	struct erlang_walk *erlang;
	uint64_t size;

	if (!walk || !scan)
		return 0;
	erlang = &walk->erlang;
	erlang->frame_size = scan->buffer_start = 0;
	scan->path.pc = pc;
	for (uint32_t i = 0; i < ERLANG_MAX_FOLLOWED && !path; i++)
		path = erlang_instruction_follow(handle);
	size = erlang->frame_size;
	if (path == ERLANG_PATH_LEAVES_BY_RECORD && walk->state.known & REGISTER_BIT(ARCH_FP))
		size = walk->state.registers[ARCH_FP] - erlang->stack;
	if (size % 8 || size >= erlang->stack_end - erlang->stack)
		return 0;
	/* A call that never returns is followed by unrelated code, which may free another size. */
	if (!(stack_word(handle, walk, erlang->stack + size) & ERLANG_PRIMARY_MASK))
		erlang->stack += size;
	return 0;
}
