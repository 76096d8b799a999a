/* The shape of a function's frame at one instruction, as far as its code shows. */
#pragma once

#include "symbolize/unwind/code_map.h"
#include "symbolize/unwind/instruction.h"

#define DEPTH_UNKNOWN INT32_MIN

enum frame_role {
	ROLE_CALLED,
	ROLE_CLONING, /* between a clone and the branch that tells the two threads apart */
	ROLE_ROOT,
};

/* Hand-written code that aligns its stack first keeps the old stack pointer somewhere. */
struct sp_copy {
	int32_t depth;
	uint32_t holder; /* the bit of a register that has it, or 0 */
	int32_t slot;	 /* its place from the new stack pointer, or DEPTH_UNKNOWN */
};

struct frame_state {
	int32_t sp; /* sp and fp are distances below the CFA */
	int32_t fp;
	struct sp_copy copy;
	int16_t places[FOLLOWED_COUNT];
	int16_t syscall; /* the last constant put where a system call takes its number */
	enum frame_role role;
	bool may_have_saved_others; /* than the registers that are followed */
};

struct frame_state frame_state_at_entry(void);

void frame_state_step(struct frame_state *state, const struct instruction *instruction);

/* Reduces @state to what holds on both paths. Returns false if they contradict each other. */
bool frame_state_join(struct frame_state *state, const struct frame_state *other);

bool frame_states_differ(const struct frame_state *a, const struct frame_state *b);

/* Whether the function could return, or jump to another one, from here. */
bool frame_state_is_unwound(const struct frame_state *state);

/* Whether the function could make a call here under the ABI. */
bool frame_state_can_call(const struct frame_state *state);

/* Whether the frame pointer points at the caller's; for a record, at the return address too. */
bool frame_state_has_link(const struct frame_state *state);
bool frame_state_has_record(const struct frame_state *state);

struct unwind_rule frame_state_rule(const struct frame_state *state);
