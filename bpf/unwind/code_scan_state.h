/* The working memory of code_scan.h. A slot is an offset from the frame's stack pointer. */
#pragma once

#include "bpf/abi/arch.h"

#define CODE_LINE 64
#define CODE_BUFFER_SIZE (2UL * CODE_LINE)

#define NO_SLOT INT32_MIN
#define NO_REGISTER 0xff

enum code_flow_kind {
	CODE_FALLS_THROUGH,
	CODE_STOPS, /* a trap, a jump through a table, or bytes that are no instruction */
	CODE_BRANCHES,
	CODE_JUMPS,
	CODE_JUMPS_BY_REGISTER, /* as a tail call does, or a return */
	/* As a tail call does, or a call that has pushed its own return address. */
	CODE_JUMPS_BY_MEMORY,
	CODE_CALLS,
	CODE_RETURNS,
};

/* What the stack pointer has last been set from. */
enum sp_origin {
	SP_FROM_ITSELF,
	SP_FROM_FP,
	SP_FROM_ELSEWHERE,
};

/* On arm64, the frame pointer is saved and restored as a pair with the link register. */
enum frame_action {
	ACTION_NONE,
	ACTION_PUSH,
	ACTION_POP,
	ACTION_SAVE_FP,
	ACTION_RESTORE_FP,
	ACTION_SET_FP,
	ACTION_BEGIN_FRAME, /* part of the usual prologue */
	ACTION_USE_FRAME,   /* a local is reached through the frame pointer */
	ACTION_SET_LR,
};

/* One instruction. The stack pointer takes its origin, the action happens, and then it moves. */
struct code_effect {
	uint8_t length;
	uint8_t flow;
	uint8_t sp_origin;
	uint8_t action;
	uint8_t operand; /* the register that is pushed or popped, by its DWARF number */
	int32_t action_offset;
	int32_t sp_change;
	int32_t target; /* from the instruction's start */
};

/* The fields of an x86-64 instruction, between the stages of its decoding. */
struct code_fields {
	uint8_t length;
	uint8_t form;
	uint8_t map;
	uint8_t opcode;
	uint8_t rex;
	uint8_t is_short; /* its operands have 16 bits */
	uint8_t reg;
	uint8_t direct; /* the other operand, if it is a register */
	uint8_t base;	/* or its base, if it is in memory and has no index */
	uint8_t has_index;
	int32_t displacement;
	int32_t immediate;
};

/* One way through the code, and what it would have done to the frame so far. */
struct code_path {
	uint64_t pc; /* or 0 for no path */
	int32_t sp;
	int32_t highest_push;
	int32_t fp_saved_at;
	int32_t fp_restored_from; /* unless the path itself has saved it there */
	uint8_t popped;		  /* the register that has taken the word at slot 0 */
	uint8_t on_top;		  /* the register that has just been pushed */
	uint8_t sp_origin;
	uint8_t has_called;
	uint8_t has_set_fp;
	uint8_t has_lost_lr;
};

enum scan_result {
	SCAN_RUNNING,
	SCAN_UNKNOWN,
	SCAN_RETURN_MOVED,  /* the code is about to leave by an address that it has moved */
	SCAN_OWN_FRAME,	    /* the frame pointer points at the code's own frame record */
	SCAN_OWN_METHOD,    /* the same, in code from a compiler that gives each method a record */
	SCAN_RETURN,	    /* the path ends with the return address on top, or in its register */
	SCAN_RETURN_PUSHED, /* the same, once it has pushed that address from a register */
	SCAN_TAIL_CALL,	    /* as SCAN_RETURN, unless the jump stays within the function */
};

struct code_scan {
	struct code_path path;
	struct code_path branches[2]; /* the nearest that were not taken, in order */
	struct code_effect effect;
	struct code_fields fields;
	uint64_t lowest;  /* of the addresses that a path has begun at or jumped back to */
	int32_t fp_slot;  /* where the frame pointer points */
	uint8_t fallback; /* the result if no path gives a better one */
	uint8_t has_met_call;
	uint8_t has_looped;
	uint32_t steps;

	uint64_t buffer_start;
	uint8_t buffer[CODE_BUFFER_SIZE];
};

/* How many bytes before and after an instruction's start a decoder may look at. */
#define CODE_BEHIND 4
#define CODE_AHEAD 32

/* The byte at @offset from the path's pc. */
INLINE uint8_t code_byte(const struct code_scan *scan, int64_t offset)
{
	uint64_t index = scan->path.pc - scan->buffer_start + offset;

	OPAQUE(index);
	return scan->buffer[index % CODE_BUFFER_SIZE];
}

INLINE uint32_t code_word(const struct code_scan *scan, int64_t offset)
{
	return code_byte(scan, offset) | code_byte(scan, offset + 1) << 8 |
	       code_byte(scan, offset + 2) << 16 | (uint32_t)code_byte(scan, offset + 3) << 24;
}
