/*
 * The native walk's step over frames that a runtime's walker has taken. The file that includes this
 * one defines what bpf/unwind/generated.h asks for.
 */
#pragma once

#include "bpf/abi/runtime.h"
#include "bpf/unwind/generated.h"

/* The step from a frame that is only a return address at @place. */
INLINE enum stop unwind_bare_frame(struct unwind_env *env, uint64_t place)
{
	uint64_t return_address = 0;

	return unwind_read(env, place, &return_address) ?:
		       unwind_return(unwind_state_of(env), return_address, place + 8,
				     REGISTER_BIT(ARCH_FP));
}

/*
 * Steps over a run whose anchor has ANCHOR_HAS_EXIT. Its walker has found the run by itself, and
 * is believed only if it has started at this frame, or at the return address that led here.
 */
WALKER int unwind_across_exit(walk_handle handle, uint32_t anchor, uint32_t exit)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t slot, words = exit >> RUN_START_BITS, return_address = 0;
	struct unwind_state *state;
	uint32_t distance;
	enum stop stop;

	if (!env)
		return STOP_INTERPRETER;
	state = unwind_state_of(env);
	distance = anchor - ANCHOR_HAS_EXIT - (uint32_t)state->registers[ARCH_SP];
	if (distance > INT32_MAX || ((state->registers[ARCH_SP] / 8 - exit) & RUN_START_MASK) > 1)
		return STOP_INTERPRETER;
	slot = state->registers[ARCH_SP] + distance;
	stop = unwind_read(env, slot, &return_address);
	stop = stop ?: unwind_return(state, return_address, slot + 8, 0);
	if (!stop && words)
		unwind_assign(state, ARCH_FP,
			      (struct unwind_value){ .content = slot + 8 * words, .known = 1 });
	return stop;
}

/*
 * Steps over a run of a runtime's frames, to the caller of the frame record at its @anchor. On
 * arm64, the record may have saved registers above it if the code is @in_builtins.
 */
WALKER int unwind_across_run(walk_handle handle, uint32_t anchor, int in_builtins)
{
	struct unwind_env *env = unwind_env_of(handle);
	struct unwind_state *state;
	uint32_t distance;
	enum stop stop;

	if (!env)
		return STOP_INTERPRETER;
	if (anchor == ANCHOR_IS_ROOT)
		return STOP_WHOLE;
	state = unwind_state_of(env);
	distance = anchor - (uint32_t)state->registers[ARCH_SP];
	if (distance > INT32_MAX)
		return STOP_INTERPRETER;
	if (anchor & ANCHOR_IS_RETURN_ADDRESS)
		return unwind_bare_frame(env, state->registers[ARCH_SP] + distance -
						      ANCHOR_IS_RETURN_ADDRESS);
	stop = unwind_by_frame_pointer(handle, state->registers[ARCH_SP] + distance);
	OPAQUE(in_builtins);
	state->sp_inexact = ARCH_HAS_LINK_REGISTER && in_builtins;
	state->may_have_adapted = false;
	return stop;
}
