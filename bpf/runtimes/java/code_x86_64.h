/*
 * What HotSpot's code for x86-64 has done to the stack, where a frame is being built or taken down.
 * Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/java/memory.h"

/* By their DWARF numbers. */
#define JAVA_RAX 0
#define JAVA_RDI 5
#define JAVA_R11 11
#define JAVA_METHOD_REGISTER 3
#define JAVA_BYTECODE_REGISTER 13 /* at a method's entry it has the caller's stack pointer */
#define JAVA_THREAD_REGISTER 15

/* The code around a frame's pc is read into the walk's object, with this much before the pc. */
#define JAVA_CODE_BEHIND 48
#define JAVA_CODE_SIZE 96

/* The interpreter's code for a method's entry is shorter than this. */
#define JAVA_ENTRY_SIZE 1024

/* 255 arguments, the return address and padding. */
#define JAVA_MAX_ARGUMENTS_SIZE (8UL * 258)

/* Instructions, as little-endian numbers of their first three bytes. */
#define X86_SUB_RSP_8 0xec8348
#define X86_SUB_RSP_32 0xec8148
#define X86_ADD_RSP_8 0xc48348
#define X86_ADD_RSP_32 0xc48148
#define X86_MOV_RSP_TO_RBP 0xec8b48
#define X86_MOV_RSP_TO_R13 0xec8b4c
#define X86_LEA_R13 0x6c8d4c
#define X86_MOV_RBX_TO_RSP 0xe38b48
#define X86_MOV_R11_TO_RSP 0xe38b49
#define X86_STORE_RBP_8 0x6c8948
#define X86_STORE_RBP_32 0xac8948
#define X86_STORE_THREAD_BYTE 0x87c641
#define X86_TEST_AT_R10 0x028541
#define X86_LONG_NOP 0x841f0f
#define X86_CALL_R10 0xd2ff41

#define X86_PUSH_RBP 0x55
#define X86_POP 0x58
#define X86_POP_RBP 0x5d
#define X86_POP_RDI 0x5f
#define X86_RET 0xc3
#define X86_LEAVE 0xc9
#define X86_CALL 0xe8

INLINE bool java_code_read(struct runtime_walk *walk, uint64_t pc)
{
	return walk_read(walk, walk->object, JAVA_CODE_SIZE, pc - JAVA_CODE_BEHIND);
}

INLINE uint32_t java_code_byte(const struct runtime_walk *walk, int64_t offset)
{
	return object_byte(walk, JAVA_CODE_BEHIND + offset);
}

INLINE uint32_t java_code_start(const struct runtime_walk *walk, int64_t offset)
{
	return java_code_byte(walk, offset) | java_code_byte(walk, offset + 1) << 8 |
	       java_code_byte(walk, offset + 2) << 16;
}

INLINE uint32_t java_code_half(const struct runtime_walk *walk, int64_t offset)
{
	return java_code_start(walk, offset) | java_code_byte(walk, offset + 3) << 24;
}

/* Whether the instruction @distance bytes back makes room for the loaded nmethod's frame. */
WALKER int java_code_makes_frame(walk_handle handle, uint64_t distance)
{
	const struct runtime_walk *walk = walk_of(handle);
	int64_t at = -(int64_t)distance;
	uint64_t rest;

	if (!walk)
		return false;
	if (java_code_start(walk, at) == X86_SUB_RSP_8)
		rest = walk->java.frame_size - java_code_byte(walk, at + 3);
	else if (java_code_start(walk, at) == X86_SUB_RSP_32)
		rest = walk->java.frame_size - java_code_half(walk, at + 3);
	else
		return false;
	return rest == 8 || rest == 16;
}

/* Either rbp is pushed and then the rest is made, or the whole is made and rbp stored in it. */
INLINE int java_prologue_extent(walk_handle handle, const struct runtime_walk *walk)
{
	uint32_t next = java_code_start(walk, 0);

	for (uint64_t distance = 4; distance <= JAVA_CODE_BEHIND; distance++)
		if (java_code_makes_frame(handle, distance))
			return (int)walk->java.frame_size |
			       (next != X86_STORE_RBP_8 && next != X86_STORE_RBP_32);
	if ((next == X86_SUB_RSP_8 || next == X86_SUB_RSP_32 || next == X86_MOV_RSP_TO_RBP) &&
	    (java_code_byte(walk, -1) == X86_PUSH_RBP ||
	     java_code_start(walk, -3) == X86_MOV_RSP_TO_RBP))
		return 16 | JAVA_HAS_RECORD;
	return 8;
}

/* Between the pop of rbp and the return is a poll for safepoints, or a check for exceptions. */
INLINE bool java_is_after_pop(const struct runtime_walk *walk)
{
	uint32_t next = java_code_start(walk, 0), last = java_code_byte(walk, -1);

	if (last == X86_POP_RBP && (java_code_start(walk, -5) == X86_ADD_RSP_8 ||
				    java_code_start(walk, -8) == X86_ADD_RSP_32))
		return true;
	if (last == X86_LEAVE && (next & 0xfdff) == 0x8149 /* cmp with the thread's memory */)
		return true;
	if ((next & 0xf0ff) == 0x800f /* a long branch */ || (uint16_t)next == 0x0585 /* test */)
		return java_code_byte(walk, 6) == X86_RET;
	return java_code_byte(walk, next == X86_TEST_AT_R10 ? 3 : 0) == X86_RET;
}

/* Takes in the instruction at java->next if it drops words from the stack, or does nothing. */
WALKER int java_drop_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t next, length, amount;
	int64_t at;

	if (!walk)
		return false;
	at = (int64_t)walk->java.next;
	next = java_code_start(walk, at);
	if (next == X86_ADD_RSP_8 || next == X86_ADD_RSP_32) {
		length = next == X86_ADD_RSP_8 ? 4 : 7;
		amount = length == 4 ? java_code_byte(walk, at + 3) : java_code_half(walk, at + 3);
		if (amount + 16 == walk->java.frame_size || amount > TARGET_PAGE_SIZE)
			return false; /* the epilogue */
	} else if (next == X86_LONG_NOP) {
		length = 8;
		amount = 0;
	} else if ((next & 0xf8) == X86_POP || (next & 0xf8ff) == (X86_POP << 8 | 0x41)) {
		length = (next & 0xf8) == X86_POP ? 1 : 2;
		amount = 8;
	} else {
		return false;
	}
	walk->java.left += amount & ~7U;
	walk->java.next += length;
	return walk->java.next + 8 <= JAVA_CODE_SIZE - JAVA_CODE_BEHIND;
}

/* How much has been pushed below the frame, by what the next instructions drop. */
INLINE int java_pushed_size(walk_handle handle, struct runtime_walk *walk)
{
	walk->java.next = walk->java.left = 0;
	for (uint32_t i = 0; i < JAVA_CODE_SIZE - JAVA_CODE_BEHIND && java_drop_step(handle); i++)
		;
	return (int)walk->java.left;
}

/* For the top frame, in the loaded nmethod whose body begins at @body. See java_extent_apply(). */
WALKER int java_frame_extent(walk_handle handle, uint64_t body)
{
	struct runtime_walk *walk = walk_of(handle);
	int size;

	if (!walk)
		return 0;
	size = (int)walk->java.frame_size;
	if (!size)
		return 8;
	if (!java_code_read(walk, walk->java.frame.pc))
		return size | JAVA_HAS_RECORD;
	if (walk->java.footing != JAVA_INTERRUPTED)
		return (size + java_pushed_size(handle, walk)) | JAVA_HAS_RECORD;
	if (walk->java.frame.pc < body)
		return java_prologue_extent(handle, walk);
	if (java_code_byte(walk, 0) == X86_POP_RBP && (java_code_start(walk, -4) == X86_ADD_RSP_8 ||
						       java_code_start(walk, -7) == X86_ADD_RSP_32))
		return 16 | JAVA_HAS_RECORD;
	return java_is_after_pop(walk) ? 8 :
					 (size + java_pushed_size(handle, walk)) | JAVA_HAS_RECORD;
}

/* The return address of a frame that has no frame record, and ends at @sp. */
INLINE uint64_t java_bare_return(walk_handle handle, const struct runtime_walk *walk, uint64_t sp)
{
	return stack_word(handle, walk, sp - 8);
}

/* Whether a stub that begins at @start with a frame record has not made that yet, or has left it.
 */
WALKER int java_is_at_stub_edge(walk_handle handle, uint64_t start)
{
	struct runtime_walk *walk = walk_of(handle);

	return !walk || walk->java.frame.pc - start < 4 ||
	       !java_code_read(walk, walk->java.frame.pc) || java_code_byte(walk, 0) == X86_RET;
}

/* Whether the call that returns to @address leads into the frame's own code. */
WALKER int java_call_is_own(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t target = 0;

	if (!walk || !java_is_code(walk, address) || !java_code_read(walk, address))
		return false;
	if (java_code_start(walk, -3) == X86_CALL_R10 &&
	    (uint16_t)java_code_start(walk, -13) == 0xba49 /* a constant goes to r10 */)
		target = java_code_half(walk, -11) | (uint64_t)java_code_half(walk, -7) << 32;
	else if (java_code_byte(walk, -5) == X86_CALL)
		target = address + (int32_t)java_code_half(walk, -4);
	return target - walk->java.own_start < walk->java.own_size;
}

/* Whether an adapter has saved the caller's stack pointer, in the code just before its pc. */
WALKER int java_adapter_has_saved_sp(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || !java_code_read(walk, walk->java.frame.pc))
		return false;
	for (int64_t at = -3; at >= -JAVA_CODE_BEHIND; at--)
		if (java_code_start(walk, at) == X86_MOV_RSP_TO_R13 ||
		    java_code_start(walk, at) == X86_LEA_R13)
			return true;
	return false;
}

/*
 * Tries a stub as one without a frame. It may have aligned the stack for a call. An adapter holds
 * the return address in rax while it makes room for arguments.
 */
WALKER int java_frameless_caller_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sp, saved_sp, address;
	bool is_adapter;

	if (!walk)
		return false;
	is_adapter =
		walk->java.stub_kind == JAVA_ADAPTERS && walk->java.footing == JAVA_INTERRUPTED;
	sp = walk->java.frame.sp + (walk->java.footing == JAVA_INTERRUPTED ? 0 : 8);
	saved_sp = walk->state.registers[JAVA_BYTECODE_REGISTER];
	address = stack_word(handle, walk, sp);
	if (is_adapter && !java_is_code(walk, address))
		address = walk->state.registers[JAVA_RAX];
	else
		sp += 8;
	java_caller_set(&walk->java, address, sp);
	if (!(is_adapter && java_adapter_has_saved_sp(handle)) && java_caller_fits(handle))
		return true;
	walk->java.caller.sp = saved_sp;
	return is_adapter && saved_sp - sp + 8 <= JAVA_MAX_ARGUMENTS_SIZE &&
	       java_caller_fits(handle);
}

/*
 * Finds the caller if the interpreter has already left a method's frame. It then pops the return
 * address, and takes the caller's stack pointer from a register.
 */
WALKER int java_interpreter_exit_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const uint64_t *registers;
	struct java_walk *java;
	int64_t at;

	if (!walk || !java_code_read(walk, walk->java.frame.pc))
		return false;
	java = &walk->java;
	registers = walk->state.registers;
	at = java_code_start(walk, 0) == X86_STORE_THREAD_BYTE ? 8 : 0;
	if (java_code_byte(walk, at + 1) == X86_POP_RBP /* pop r13 */ &&
	    java_code_start(walk, at + 2) == X86_MOV_RBX_TO_RSP)
		java_caller_set(java, stack_word(handle, walk, java->frame.sp),
				registers[JAVA_METHOD_REGISTER]);
	else if (java_code_byte(walk, at) == X86_POP_RDI &&
		 java_code_start(walk, at + 1) == X86_MOV_R11_TO_RSP)
		java_caller_set(java, stack_word(handle, walk, java->frame.sp),
				registers[JAVA_R11]);
	else if (java_code_start(walk, 0) == X86_MOV_R11_TO_RSP ||
		 java_code_start(walk, -3) == X86_MOV_R11_TO_RSP)
		java_caller_set(java, registers[JAVA_RDI], registers[JAVA_R11]);
	else
		java_caller_set(java, registers[JAVA_BYTECODE_REGISTER],
				java_code_start(walk, 0) == X86_MOV_RBX_TO_RSP ?
					registers[JAVA_METHOD_REGISTER] :
					java->frame.sp);
	return java_caller_fits(handle);
}

/*
 * Finds the caller if the interpreter is @distance bytes into a method's entry. That pops the
 * return address into rax, pushes the locals, and builds the frame word by word.
 */
WALKER int java_interpreter_entry_find(walk_handle handle, uint64_t distance)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sp, fp, saved_sp, address;

	if (!walk || distance >= JAVA_ENTRY_SIZE)
		return false;
	sp = walk->java.frame.sp;
	fp = walk->java.frame.fp;
	saved_sp = walk->state.registers[JAVA_BYTECODE_REGISTER];
	if (saved_sp - sp > JAVA_MAX_FRAME_SIZE) {
		java_caller_from_record(handle, fp,
					stack_word(handle, walk, fp - JAVA_FRAME_CALLER_SP));
	} else if (fp - sp < saved_sp - sp) {
		java_caller_from_record(handle, fp, saved_sp);
	} else {
		address = stack_word(handle, walk, sp);
		if (!java_is_code(walk, address))
			address = walk->state.registers[JAVA_RAX];
		java_caller_set(&walk->java, address, saved_sp);
	}
	return java_caller_fits(handle);
}
