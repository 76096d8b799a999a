/*
 * What HotSpot's code for arm64 has done to the stack, where a frame is being built or taken down.
 * The encodings are those of the Arm Architecture Reference Manual, chapter C4. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/java/memory.h"

#define JAVA_METHOD_REGISTER 12
#define JAVA_BYTECODE_REGISTER 22
#define JAVA_THREAD_REGISTER 28

/* How many instructions before a frame's pc are looked at. */
#define JAVA_CODE_BEHIND (OBJECT_SIZE / 4)

/* The interpreter's code for a method's entry builds the frame within this many instructions. */
#define JAVA_ENTRY_LENGTH (JAVA_BLOB_SIZE / 4)

/* It has saved the caller's stack pointer this many instructions after it has set fp. */
#define JAVA_FRAME_FILLING 24

#define JAVA_EXIT_LENGTH 12

#define ARM_POP_RECORD 0xa8c17bfd
#define ARM_TRAMPOLINE 0xd61f010058000048 /* it jumps to the address that follows */
#define ARM_MOV_FP_TO_SP 0x910003bf

/* At a method's entry it has the caller's stack pointer. */
INLINE uint64_t java_saved_sp(const struct runtime_walk *walk)
{
	return java_major(walk) >= 20 ? walk->state.registers[19] : walk->state.registers[13];
}

/* Reads the instructions before @pc into the walk's object, as far back as its page or blob goes.
 */
INLINE bool java_code_read(struct runtime_walk *walk, uint64_t pc)
{
	if (walk_read(walk, walk->object, OBJECT_SIZE, pc - OBJECT_SIZE))
		return true;
	return walk_read(walk, walk->object + OBJECT_SIZE - 64, 64, pc - 64);
}

INLINE uint32_t java_instruction(const struct runtime_walk *walk, uint64_t back)
{
	return object_half(walk, OBJECT_SIZE - 4 * back);
}

/* b, br or ret. */
INLINE bool java_instruction_leaves(uint32_t word)
{
	return word >> 26 == 5 || (word & 0xffbffc1f) == 0xd61f0000;
}

/* By how much an instruction moves the stack pointer. */
INLINE int64_t java_sp_change(uint32_t word)
{
	int64_t amount;

	if ((word & 0xbf8003ff) == 0x910003ff) { /* add or sub, of a constant */
		amount = (int64_t)(word >> 10 & 0xfff) << 12 * (word >> 22 & 1);
		return word >> 30 & 1 ? -amount : amount;
	}
	if ((word & 0x3a8003e0) == 0x288003e0) /* a pair, with write-back */
		return (int64_t)((int32_t)(word << 10) >> 25) *
		       (4 << (word >> 26 & 1 ? word >> 30 : word >> 31));
	if ((word & 0x3b2007e0) == 0x380007e0) /* one register, with write-back */
		return (int32_t)(word << 11) >> 23;
	return 0;
}

/*
 * Takes in the instruction @back before the pc: java->next is how far the stack pointer has moved
 * since, and java->left whether a frame record has been stored. Returns false at the first that
 * does not lead to the pc.
 */
WALKER int java_extent_step(walk_handle handle, uint64_t back)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t word;

	if (!walk)
		return false;
	word = java_instruction(walk, back);
	if (word == ARM_MOV_FP_TO_SP)
		walk->java.next += walk->java.frame_size - 16;
	if (word == ARM_MOV_FP_TO_SP || java_instruction_leaves(word))
		return false;
	walk->java.next += java_sp_change(word);
	walk->java.left |= (word & 0xfe407fff) == 0xa8007bfd;
	return true;
}

/* For the top frame, in the loaded nmethod whose body begins at @body. See java_extent_apply(). */
WALKER int java_frame_extent(walk_handle handle, uint64_t body)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t pc, start, extent;

	if (!walk)
		return 0;
	pc = walk->java.frame.pc;
	start = pc < body ? java_blob_part(walk, &walk->runtime.java.code) : body;
	if (!walk->java.frame_size || !java_code_read(walk, pc))
		return 0;
	walk->java.next = walk->java.left = 0;
	for (uint64_t back = 1; back <= JAVA_CODE_BEHIND; back++)
		if (pc - 4 * back < start || !java_extent_step(handle, back))
			break;
	extent = (pc < body ? 0 : walk->java.frame_size) - walk->java.next;
	if (extent > JAVA_MAX_FRAME_SIZE || extent % 16)
		extent = walk->java.frame_size;
	return (int)extent | (extent && (pc >= body || walk->java.left));
}

/* The return address of a frame that has no frame record. */
INLINE uint64_t java_bare_return(walk_handle handle, const struct runtime_walk *walk, uint64_t sp)
{
	(void)handle, (void)sp;
	return walk->java.footing == JAVA_INTERRUPTED ? walk->state.registers[ARCH_LR] : 0;
}

/* Whether a stub that begins at @start with a frame record has not made that yet, or has left it.
 */
WALKER int java_is_at_stub_edge(walk_handle handle, uint64_t start)
{
	struct runtime_walk *walk = walk_of(handle);

	return !walk || walk->java.frame.pc - start < 12 ||
	       !java_code_read(walk, walk->java.frame.pc) ||
	       java_instruction(walk, 1) == ARM_POP_RECORD ||
	       java_instruction(walk, 2) == ARM_POP_RECORD;
}

/* Where the blr at @call leads, by the three instructions of @words that have set its register. */
INLINE uint64_t java_far_target(const uint32_t *words, uint64_t call)
{
	if ((words[1] & 0x9f000000) == 0x90000000) /* adrp, and add */
		return ((call - 8) & ~0xfffUL) + (words[2] >> 10 & 0xfff) +
		       4096L * (((int32_t)(words[1] << 8) >> 11 & ~3) |
				(int32_t)(words[1] >> 29 & 3));
	/* movz, and movk twice */
	return (words[0] >> 5 & 0xffff) | (words[1] >> 5 & 0xffffUL) << 16 |
	       (words[2] >> 5 & 0xffffUL) << 32;
}

/* Whether the call that returns to @address leads into the frame's own code. */
WALKER int java_call_is_own(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	const uint32_t *words;
	uint64_t target;

	if (!walk || !java_is_code(walk, address) ||
	    !walk_read(walk, walk->object, 20, address - 20))
		return false;
	words = walk->object_halves;
	if (words[4] >> 26 == 0x25) { /* bl */
		target = address - 4 + 4L * ((int32_t)(words[4] << 6) >> 6);
		if (word_at(walk, target) == ARM_TRAMPOLINE)
			target = word_at(walk, target + 8);
	} else if ((words[4] & 0xfffffc1f) != 0xd63f0000) { /* blr */
		return false;
	} else if (java_sp_change(words[3])) { /* a push comes between */
		target = java_far_target(words, address - 8);
	} else {
		target = java_far_target(words + 1, address - 4);
	}
	return target - walk->java.own_start < walk->java.own_size;
}

/* Tries an interrupted stub as one without a frame record. It may have moved the stack pointer. */
WALKER int java_frameless_caller_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || walk->java.footing != JAVA_INTERRUPTED ||
	    !java_code_read(walk, walk->java.frame.pc))
		return false;
	walk->java.next = 0;
	for (uint64_t back = 1; back <= JAVA_CODE_BEHIND && java_extent_step(handle, back); back++)
		;
	java_caller_set(&walk->java, walk->state.registers[ARCH_LR],
			walk->java.frame.sp - walk->java.next);
	return java_caller_fits(handle);
}

/*
 * Finds the caller if the interpreter has already popped a method's frame record. Until the stack
 * pointer is set, the caller's is still below that record.
 */
WALKER int java_interpreter_exit_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sp;

	if (!walk || !java_code_read(walk, walk->java.frame.pc))
		return false;
	sp = walk->java.frame.sp;
	walk->java.left = false;
	for (uint64_t back = 1; back <= JAVA_EXIT_LENGTH; back++) {
		uint32_t word = java_instruction(walk, back);

		if (java_instruction_leaves(word))
			return false;
		/* An add or an and, of a constant, into sp. */
		walk->java.left |= (word & 0xfc00001f) == 0x9000001f;
		if (word != ARM_POP_RECORD)
			continue;
		if (!walk->java.left)
			sp = stack_word(handle, walk, sp - 16 - JAVA_FRAME_CALLER_SP);
		java_caller_set(&walk->java, walk->state.registers[ARCH_LR], sp);
		return java_caller_fits(handle);
	}
	return false;
}

/* Returns how many instructions follow the first of @length that sets fp, counted from 1; or 0. */
WALKER int java_entry_search(walk_handle handle, uint64_t length)
{
	const struct runtime_walk *walk = walk_of(handle);

	for (uint64_t i = 0; walk && i < JAVA_ENTRY_LENGTH && i < length; i++)
		if ((walk->java.blob_halves[i] & 0xffc003ff) == 0x910003fd)
			return (int)(length - i);
	return 0;
}

/* Finds the caller if the interpreter is @distance bytes into a method's entry. */
WALKER int java_interpreter_entry_find(walk_handle handle, uint64_t distance)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;
	int since;

	if (!walk || distance >= JAVA_BLOB_SIZE)
		return false;
	java = &walk->java;
	java->blob_size = 0;
	if (!walk_read(walk, java->blob_bytes, JAVA_BLOB_SIZE, java->frame.pc - distance))
		return false;
	since = java_entry_search(handle, distance / 4);
	if (!since)
		java_caller_set(java, walk->state.registers[ARCH_LR], java_saved_sp(walk));
	else if (since <= JAVA_FRAME_FILLING)
		java_caller_from_record(handle, java->frame.fp, java_saved_sp(walk));
	else
		return false;
	return java_caller_fits(handle);
}
