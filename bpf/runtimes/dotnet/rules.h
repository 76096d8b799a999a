/*
 * Makes the rule for a frame of the function that has been located, on x86-64. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/dotnet/code.h"

/* The operations of Windows's unwind codes, which the JIT writes on Linux too. */
enum dotnet_unwind_operation {
	DOTNET_PUSH = 0,
	DOTNET_ALLOCATE_LARGE = 1,
	DOTNET_ALLOCATE_SMALL = 2,
	DOTNET_SET_FP = 3,
	DOTNET_SAVE = 4,
	DOTNET_SAVE_FAR = 5,
	DOTNET_SET_FP_FAR = 11,
};

#define DOTNET_UNWIND_IS_CHAINED 0x20
#define DOTNET_UNWIND_HEAD_SIZE 4
#define DOTNET_RBP 5

/* "mov rax, [rbp]" begins code that replaces a frame on the stack. Only its unwind codes tell how.
 */
#define DOTNET_REPLACEMENT_START 0x00458b48

/* Neither a prologue nor an epilogue changes the frame in more instructions than this. */
#define DOTNET_MAX_FRAME_STEPS 24
#define DOTNET_CODE_WINDOW 64

enum dotnet_decoding {
	DOTNET_GOES_ON,
	DOTNET_DECODED,
	DOTNET_NOT_DECODED,
};

/* Loads the bytes at @address as the object. Any on a page that cannot be read are zeros. */
WALKER int dotnet_bytes_load(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t on_page = TARGET_PAGE_SIZE - address % TARGET_PAGE_SIZE;

	if (!walk)
		return false;
	if (walk_read(walk, walk->object, DOTNET_CODE_WINDOW, address))
		return true;
	OPAQUE(on_page);
	return on_page < DOTNET_CODE_WINDOW && walk_read(walk, walk->object, on_page, address);
}

/* The four bytes at @at of the object, which need not be aligned. */
INLINE uint32_t dotnet_bytes(const struct runtime_walk *walk, uint64_t at)
{
	uint32_t bytes;

	OPAQUE(at);
	__builtin_memcpy(&bytes, walk->object + at % (OBJECT_SIZE / 2), sizeof(bytes));
	return bytes;
}

INLINE bool dotnet_unwind_codes_load(struct runtime_walk *walk)
{
	uint64_t head = dotnet_half_at(walk, walk->dotnet.unwind_info);
	uint64_t size = DOTNET_UNWIND_HEAD_SIZE + 2 * (head >> 16 & 255);

	OPAQUE(size);
	return head && !(head & DOTNET_UNWIND_IS_CHAINED) && size <= DOTNET_CODE_WINDOW &&
	       walk_read(walk, walk->object, size, walk->dotnet.unwind_info);
}

/* Undoes the next unwind code, if the function has run up to @offset. */
WALKER int dotnet_unwind_code_step(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t code, operand, operation, detail, size = 0, slots = 1;
	struct dotnet_rule *rule;

	if (!walk)
		return DOTNET_NOT_DECODED;
	if (walk->dotnet.at >= DOTNET_UNWIND_HEAD_SIZE + 2UL * walk->object[2])
		return DOTNET_DECODED;
	rule = &walk->dotnet.rule;
	code = dotnet_bytes(walk, walk->dotnet.at);
	operand = dotnet_bytes(walk, walk->dotnet.at + 2);
	operation = code >> 8 & 15;
	detail = code >> 12 & 15;
	if (operation == DOTNET_PUSH) {
		size = 8;
	} else if (operation == DOTNET_ALLOCATE_SMALL) {
		size = 8 + 8 * detail;
	} else if (operation == DOTNET_ALLOCATE_LARGE) {
		size = detail ? operand : 8 * (operand & 0xffff);
		slots = detail ? 3 : 2;
	} else if (operation == DOTNET_SET_FP) {
		size = -16 * (walk->object[3] >> 4);
	} else if (operation == DOTNET_SET_FP_FAR) {
		size = -16 * operand;
		slots = 3;
	} else if ((operation == DOTNET_SAVE || operation == DOTNET_SAVE_FAR) &&
		   detail != DOTNET_RBP) {
		slots = operation == DOTNET_SAVE ? 2 : 3;
	} else {
		return DOTNET_NOT_DECODED;
	}
	walk->dotnet.at += 2UL * slots;
	if ((code & 255) > offset)
		return DOTNET_GOES_ON;
	if (operation == DOTNET_SET_FP || operation == DOTNET_SET_FP_FAR) {
		rule->is_from_fp = true;
		rule->return_slot = 0;
	} else if (operation == DOTNET_PUSH && detail == DOTNET_RBP) {
		rule->has_saved_fp = true;
		rule->fp_slot = rule->return_slot;
	}
	rule->return_slot = (int32_t)(rule->return_slot + size);
	return DOTNET_GOES_ON;
}

/* Follows the prologue's next instruction, if the function has run up to @offset. */
WALKER int dotnet_prologue_step(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t code, start, length, size = 0;
	struct dotnet_walk *dotnet;

	if (!walk || walk->dotnet.at >= offset)
		return DOTNET_DECODED;
	dotnet = &walk->dotnet;
	code = dotnet_bytes(walk, dotnet->at);
	start = code & 0xffffff;
	if ((code & 0xf8) == 0x50 || (code & 0xf8ff) == 0x5041) { /* push */
		dotnet->rule.has_saved_fp |= !dotnet->at && (code & 255) == 0x55;
		length = (code & 255) == 0x41 ? 2 : 1;
		size = 8;
	} else if (start == 0xec8348) { /* sub rsp, byte */
		length = 4;
		size = code >> 24;
	} else if (start == 0xec8148) { /* sub rsp, word */
		length = 7;
		size = dotnet_bytes(walk, dotnet->at + 3);
	} else if (start == 0x77f8c5) { /* vzeroupper */
		length = 3;
	} else if (code == 0x249c8d4c) { /* lea r11, [rsp - size] */
		length = 8;
		dotnet->probed_size = -dotnet_bytes(walk, dotnet->at + 4);
	} else if (dotnet->probed_size && (code & 0xffff) == 0x15ff) { /* call the probe */
		length = 6;
	} else if (dotnet->probed_size && (code & 255) == 0xe8) {
		length = 5;
	} else if (start == 0xe38b49) { /* mov rsp, r11 */
		length = 3;
		size = dotnet->probed_size;
	} else if (dotnet->rule.has_saved_fp &&
		   (start == 0xec8b48 || (code & ~0xc00000U) == 0x242c8d48)) {
		/* mov rbp, rsp; or lea rbp, [rsp + size], which points at the saved one. */
		dotnet->rule = (struct dotnet_rule){ .return_slot = 8,
						     .is_from_fp = true,
						     .has_saved_fp = true };
		return DOTNET_DECODED;
	} else {
		return code ? DOTNET_DECODED : DOTNET_NOT_DECODED;
	}
	dotnet->at += length;
	dotnet->rule.return_slot = (int32_t)(dotnet->rule.return_slot + size);
	dotnet->rule.fp_slot = (int32_t)(dotnet->rule.return_slot - 8U);
	return DOTNET_GOES_ON;
}

/* Follows the next instruction after the frame's pc, if that is in an epilogue. */
WALKER int dotnet_epilogue_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t target;
	uint32_t code;

	if (!walk)
		return DOTNET_NOT_DECODED;
	dotnet = &walk->dotnet;
	code = dotnet_bytes(walk, dotnet->at);
	if ((code & 0xf8) == 0x58 || (code & 0xf8ff) == 0x5841) { /* pop */
		if ((code & 255) == 0x5d) {
			dotnet->rule.has_saved_fp = true;
			dotnet->rule.fp_slot = dotnet->rule.return_slot;
		}
		dotnet->rule.return_slot += 8;
		dotnet->at += (code & 255) == 0x41 ? 2 : 1;
		return DOTNET_GOES_ON;
	}
	/* A return, or a tail call. A jump through a switch's table has no REX.W prefix. */
	if (dotnet->at || (code & 255) == 0xc3 || (code & 0xffff) == 0x25ff ||
	    (code & 0x38fff8) == 0x20ff48)
		return DOTNET_DECODED;
	target = dotnet->frame.pc + 5 + (int32_t)dotnet_bytes(walk, 1);
	/* A handler is left by a return, and never by a jump into its method. */
	return (code & 255) == 0xe9 &&
			       (target <= dotnet->method_start || target >= dotnet->function_end) ?
		       DOTNET_DECODED :
		       DOTNET_NOT_DECODED;
}

/*
 * Sets dotnet->rule for the frame, and returns whether it could. The unwind codes of precompiled
 * code are seldom in memory, and the JIT's may be on a page that has only been written at another
 * address. The prologue is decoded then.
 */
WALKER int dotnet_rule_find(walk_handle handle, uint64_t place)
{
	struct runtime_walk *walk = walk_of(handle);
	int result = DOTNET_GOES_ON;
	struct dotnet_walk *dotnet;
	uint64_t offset;

	if (!walk)
		return false;
	dotnet = &walk->dotnet;
	dotnet->rule = (struct dotnet_rule){};
	dotnet->at = dotnet->probed_size = 0;
	/* Code that is not in memory is about to be faulted in, and is taken to be no epilogue. */
	if (dotnet->is_leaf && dotnet_bytes_load(handle, dotnet->frame.pc)) {
		for (uint32_t i = 0; i < DOTNET_MAX_FRAME_STEPS && !result; i++)
			result = dotnet_epilogue_step(handle);
		if (result != DOTNET_NOT_DECODED)
			return result == DOTNET_DECODED;
	}

	result = DOTNET_GOES_ON;
	offset = dotnet->frame.pc + !dotnet->is_leaf - dotnet->function_start;
	if (place == DOTNET_COMPILED && dotnet_unwind_codes_load(walk)) {
		dotnet->at = DOTNET_UNWIND_HEAD_SIZE;
		for (uint32_t i = 0; i < DOTNET_MAX_FRAME_STEPS && !result; i++)
			result = dotnet_unwind_code_step(handle, offset);
		return result == DOTNET_DECODED;
	}
	if (dotnet_bytes_load(handle, dotnet->function_start) ?
		    walk->object_halves[0] == DOTNET_REPLACEMENT_START :
		    offset || place == DOTNET_COMPILED)
		return false;
	for (uint32_t i = 0; i < DOTNET_MAX_FRAME_STEPS && !result; i++)
		result = dotnet_prologue_step(handle, offset);
	return result == DOTNET_DECODED;
}
