/* An unwind rule: how to get from the registers of one frame to those of its caller. */
#pragma once

#include "bpf/abi/arch.h"
#include "bpf/abi/stop.h"

/* The CFA (canonical frame address) is the stack pointer's value in the caller. */
enum rule_kind {
	RULE_STOP,	     /* the stack ends here, and @offset is the enum stop */
	RULE_CFA,	     /* CFA = base + offset */
	RULE_CFA_LOAD,	     /* CFA = *(base + offset) + addend */
	RULE_CFA_INDEXED,    /* CFA = *(base + 8 * index + offset) + addend */
	RULE_SIGNAL,	     /* the kernel's signal frame is at the stack pointer */
	RULE_FRAME_POINTER,  /* nothing is known; see bpf/unwind/generated.h */
	RULE_GO_SYSTEM,	     /* CFA = the goroutine's saved sp + offset; m.curg is at @addend */
	RULE_GO_GROW,	     /* the same, and the goroutine's saved pc is the caller */
	RULE_GO_CALLS_C,     /* the goroutine is at sp + addend, its depth at sp + 8 * index */
	RULE_GO_CALLED_BACK, /* CFA = g0's saved sp + offset; m.curg is at @addend */
	RULE_KINDS,
};

/*
 * A RULE_FRAME_POINTER with an @index first tries a frame of that many words. The guess holds if
 * the frame returns into the @addend pages of this size that start at page @offset.
 */
#define CALLER_PAGE_SIZE 4096

/* In that @index: the frame has any size, and ends that many words below the frame pointer. */
#define FRAME_FROM_FP 0x80

/* Or: the frame has any size, and its caller is a generated stub with a frame of that many words.
 */
#define FRAME_UNDER_STUB 0x40

/*
 * Or both: an interpreter has jumped to the code, which runs in the interpreter's frame. The rule
 * has the address of that jump in place of pages. The low bits of @index give the distance from the
 * interpreter's stack pointer to the end of its return address, in units.
 */
#define FRAME_BORROWED (FRAME_FROM_FP | FRAME_UNDER_STUB)
#define BORROWED_HAS_FP 0x20 /* the frame pointer points at the interpreter's frame record */
#define BORROWED_SIZE_MASK 0x1f
#define BORROWED_UNIT 16

INLINE bool frame_is_borrowed(uint32_t index)
{
	return (index & FRAME_BORROWED) == FRAME_BORROWED;
}

enum rule_flag {
	/* The function has saved no register but the two that a rule follows. */
	RULE_KEEPS_REGISTERS = 1 << 0,
	/* Just after clone: with a result of zero this is the new thread, which has no caller. */
	RULE_AFTER_CLONE = 1 << 1,
	/* Go's runtime faked the call, so the return address is where the caller was stopped. */
	RULE_INJECTED = 1 << 2,
	/* No call ends here, so a return address that leads here was planted, or is damage. */
	RULE_NO_CALL = 1 << 3,
	/* With RULE_NO_CALL: the code that follows exists only for a fiber to return to. */
	RULE_BEFORE_FIBER_EXIT = 1 << 4,
};

/* Where a register of the caller is: an enum place in the low 3 bits, and a signed number above. */
enum place {
	PLACE_SAME,	/* it has not changed */
	PLACE_LOST,	/* it cannot be recovered */
	PLACE_CFA,	/* in memory, that many words from the CFA */
	PLACE_SP,	/* ... from the stack pointer */
	PLACE_FP,	/* ... from the frame pointer */
	PLACE_INDEX,	/* ... from the rule's index register */
	PLACE_REGISTER, /* in the register with that number */
	PLACE_KINDS,
};

#define PLACE(kind, number) ((int16_t)((number)*8 + (kind)))
#define PLACE_KIND(place) ((place)&7)
#define PLACE_BYTES(place) ((int64_t)(place) & ~7L)
#define PLACE_NUMBER(place) ((place) >> 3)

struct unwind_rule {
	uint8_t kind;
	uint8_t base;
	uint8_t index;
	uint8_t flags;
	int32_t offset;
	int16_t addend;
	int16_t return_address;
	int16_t fp;
	int16_t aux;
} __attribute__((aligned(8)));

#define RULE_STOPPING(why) ((struct unwind_rule){ .kind = RULE_STOP, .offset = (why) })

/* The address has 48 bits. */
INLINE struct unwind_rule rule_borrowing(uint8_t index, uint64_t jump)
{
	return (struct unwind_rule){ .kind = RULE_FRAME_POINTER,
				     .index = index,
				     .offset = (int32_t)jump,
				     .addend = (int16_t)(jump >> 32) };
}

INLINE uint64_t rule_lender(const struct unwind_rule *rule)
{
	return (uint64_t)(uint16_t)rule->addend << 32 | (uint32_t)rule->offset;
}

/* A large file's table has this where no sample has been yet. The daemon finishes such a walk. */
INLINE int rule_is_unread(const struct unwind_rule *rule)
{
	return rule->kind == RULE_STOP && rule->offset == STOP_NEED_TABLE;
}

/* A return address that no call has left, in a frame that is otherwise sound. */
enum dead_end {
	DEAD_END_NONE,
	DEAD_END_PLACEHOLDER, /* zero or poison */
	DEAD_END_PLANTED,     /* it leads to a RULE_NO_CALL, where the walk now stands */
	DEAD_END_FIBER_EXIT,  /* the same, with RULE_BEFORE_FIBER_EXIT */
};

#define FRAME_SIZES_VARY (-1)

/* The frame that a process's generated code has had at each call whose way out could be followed.
 */
struct shared_frame {
	uint64_t return_address;
	int32_t return_slot; /* from the stack pointer; or FRAME_SIZES_VARY */
	int32_t fp_slot;
};

/* An entry of the kernel side's cache of those frames. */
struct shared_frame_user {
	uint64_t key;
	struct shared_frame frame;
};

/* A walk in progress. */
struct unwind_state {
	uint64_t registers[ARCH_REGISTERS];
	/* An address inside the current instruction; in a caller that is the call. */
	uint64_t pc;
	/* A bit for each register that can be recovered. */
	uint32_t known;
	/* A bit for each register that holds where its value was saved. Most are never read. */
	uint32_t saved;
	/* How often the walk has moved to a lower address, as it does between stacks. */
	uint32_t switches;
	/* The stack pointer is only a lower bound, as after a frame pointer step on arm64. */
	uint8_t sp_inexact;
	/* The callee had no rules, and an adapter may have made room for its arguments. */
	uint8_t may_have_adapted;
	/* The frame waits for a callee. Else it was interrupted, at any instruction. */
	uint8_t is_in_call;
	/* The process's compiler has been seen to give its methods frame records. */
	uint8_t keeps_records;
	/* How many words and instructions have been examined for frames without rules. */
	uint32_t effort;
	/* The enum dead_end of a step that has given STOP_BAD_FRAME; see bpf/unwind/fiber.h. */
	uint32_t dead_end;
	/* The system stack's frame of the last callback into Go that the walk has passed, or 0. */
	uint64_t go_callback;
	/* It has no return address until a scan has found one. */
	struct shared_frame shared_frame;
};

#define REGISTER_BIT(number) (1U << (number))
#define ALL_REGISTERS ((uint32_t)((1UL << ARCH_REGISTERS) - 1))

/* Starts a walk at the registers and the pc that @state has. */
INLINE void unwind_begin(struct unwind_state *state)
{
	state->known = ALL_REGISTERS;
	state->saved = state->switches = state->effort = state->dead_end = 0;
	state->sp_inexact = state->may_have_adapted = false;
	state->is_in_call = state->keeps_records = false;
	state->shared_frame = (struct shared_frame){};
	state->go_callback = 0;
}
