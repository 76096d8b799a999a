/*
 * Walks a 32-bit x86 process by its frame pointer. Its files have no rules that could show a
 * function without a frame, which hides its caller, so the stack never counts as whole.
 */
#pragma once

#include "bpf/programs/walk.bpf.h"
#include "bpf/unwind/call_site.h"

#define COMPAT_WORD 4

#define OPCODE_PUSH_EBP 0x55
#define OPCODE_RETURN_AND_POP 0xc2
#define OPCODE_RETURN 0xc3
#define OPCODE_CALL 0xe8

/* The two encodings of "mov %esp, %ebp". */
INLINE bool compat_sets_frame_pointer(uint16_t code)
{
	return code == 0xe589 || code == 0xec8b;
}

/* Adds the caller whose return address is at @address. Returns false if that follows no call. */
GLOBAL int compat_return(uint32_t slot, uint64_t address)
{
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t return_address = 0;

	if (!scratch || !target_read(&return_address, COMPAT_WORD, address) ||
	    !call_may_end(target_word(return_address - 8)))
		return false;
	scratch->walk.state.registers[ARCH_SP] = address + COMPAT_WORD;
	frame_record(scratch, return_address - 1);
	return true;
}

/* Returns whether it has added a caller. */
GLOBAL int compat_frame(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t fp, saved = 0;

	if (!scratch)
		return false;
	fp = (uint32_t)scratch->walk.state.registers[ARCH_FP];
	if (fp % COMPAT_WORD || fp - scratch->walk.state.registers[ARCH_SP] > MAX_GUESSED_FRAME ||
	    !target_read(&saved, COMPAT_WORD, fp))
		return false;
	scratch->walk.state.registers[ARCH_FP] = saved;
	return compat_return(slot, fp + COMPAT_WORD);
}

GLOBAL int compat_round(uint32_t slot)
{
	for (uint32_t i = 0; i < FRAMES_PER_ROUND; i++)
		if (!compat_frame(slot))
			return false;
	return true;
}

/* Whether the return address on top of the stack is that of a call straight to @pc. */
INLINE bool compat_was_just_called(uint64_t pc, uint64_t sp)
{
	uint32_t return_address = target_word(sp);
	uint64_t before = target_word(return_address - 8UL);

	return (uint8_t)(before >> 24) == OPCODE_CALL &&
	       return_address + (uint32_t)(before >> 32) == pc;
}

/*
 * On a function's way in or out, the frame pointer is its caller's. Returns false if the caller is
 * then not where it has to be.
 */
GLOBAL int compat_leaf(uint32_t slot, uint64_t pc, uint64_t sp)
{
	uint32_t code = target_word(pc);
	uint8_t opcode = code;

	if (compat_sets_frame_pointer(code))
		return compat_return(slot, sp + COMPAT_WORD);
	if (opcode == OPCODE_RETURN || opcode == OPCODE_RETURN_AND_POP ||
	    (opcode == OPCODE_PUSH_EBP && compat_sets_frame_pointer(code >> 8)) ||
	    compat_was_just_called(pc, sp))
		return compat_return(slot, sp);
	return true;
}

/* Returns STOP_COMPAT. 32-bit Arm has no one layout of frames, so there it adds only the leaf. */
GLOBAL int compat_walk(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch)
		return STOP_COMPAT;
	frame_record(scratch, scratch->walk.state.pc);
	if (ARCH_HAS_LINK_REGISTER ||
	    !compat_leaf(slot, scratch->walk.state.pc, scratch->walk.state.registers[ARCH_SP]))
		return STOP_COMPAT;
	for (uint32_t i = 1; i < MAX_USER_FRAMES / FRAMES_PER_ROUND && compat_round(slot); i++)
		;
	return STOP_COMPAT;
}
