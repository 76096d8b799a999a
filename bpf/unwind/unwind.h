/*
 * The native unwinder, compiled both for BPF and for the host. The file that includes this one
 * defines struct unwind_env and, for it:
 *
 *   enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret);
 *
 * which reads one word of the profiled program and returns STOP_NONE, or why it cannot. It may
 * also define a quicker and larger form of that, as the macro unwind_read_usual.
 */
#pragma once

#include "bpf/unwind/go_steps.h"

#ifndef unwind_read_usual
#define unwind_read_usual unwind_read
#endif

#define UNWIND_MAX_SWITCHES 32

/* Nothing is mapped below this, so a lower return address is a small number and not a caller. */
#define UNWIND_LOWEST_CODE 4096

/* The stack pointer at a call is a multiple of this, by both architectures' ABIs. */
#define UNWIND_CALL_ALIGNMENT 16

INLINE enum stop unwind_register(struct unwind_env *env, struct unwind_state *state,
				 uint64_t number, uint64_t *ret)
{
	OPAQUE(number);
	number &= ARCH_REGISTERS - 1;
	if (!(state->known & REGISTER_BIT(number)))
		return STOP_REGISTER_LOST;
	if (state->saved & REGISTER_BIT(number))
		return unwind_read(env, state->registers[number], ret);
	*ret = state->registers[number];
	return STOP_NONE;
}

/* A register of the caller, in the form that struct unwind_state keeps. */
struct unwind_value {
	uint64_t content;
	uint32_t known;
	uint32_t saved;
};

INLINE struct unwind_value unwind_locate(struct unwind_env *env, struct unwind_state *state,
					 const struct unwind_rule *rule, int64_t place,
					 uint64_t number, uint64_t cfa)
{
	struct unwind_value value = { .known = 1, .saved = 1 };
	uint64_t base = cfa;

	switch (PLACE_KIND(place)) {
	case PLACE_CFA:
		break;
	case PLACE_SP:
		base = state->registers[ARCH_SP];
		break;
	case PLACE_FP:
	case PLACE_INDEX:
		number = PLACE_KIND(place) == PLACE_FP ? ARCH_FP : rule->index;
		value.known = unwind_register(env, state, number, &base) == STOP_NONE;
		break;
	case PLACE_REGISTER:
		number = PLACE_NUMBER(place);
		OPAQUE(number);
		number &= ARCH_REGISTERS - 1;
		__attribute__((fallthrough));
	case PLACE_SAME:
		value.content = state->registers[number];
		value.known = state->known >> number & 1;
		value.saved = state->saved >> number & 1;
		return value;
	default:
		value.known = 0;
	}
	value.content = base + PLACE_BYTES(place);
	return value;
}

INLINE enum stop unwind_cfa(struct unwind_env *env, struct unwind_state *state,
			    const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t address = state->registers[ARCH_SP], index = 0;
	enum stop stop;

	if (rule->base != ARCH_SP) {
		stop = unwind_register(env, state, rule->base, &address);
		if (stop)
			return stop;
	} else if (state->sp_inexact) {
		/* A function that has a frame record points the frame pointer at it. */
		if (!ARCH_HAS_LINK_REGISTER || rule->kind != RULE_CFA ||
		    PLACE_KIND(rule->fp) != PLACE_CFA ||
		    rule->return_address != rule->fp + PLACE(0, 1))
			return STOP_REGISTER_LOST;
		stop = unwind_register(env, state, ARCH_FP, &address);
		*ret = address - PLACE_BYTES(rule->fp);
		return stop;
	}
	address += rule->offset;
	if (rule->kind == RULE_CFA) {
		*ret = address;
		return STOP_NONE;
	}
	if (rule->kind == RULE_CFA_INDEXED) {
		stop = unwind_register(env, state, rule->index, &index);
		if (stop)
			return stop;
	}
	stop = unwind_read(env, address + 8 * index, &address);
	*ret = address + rule->addend;
	return stop;
}

INLINE void unwind_assign(struct unwind_state *state, uint32_t number, struct unwind_value value)
{
	state->registers[number] = value.content;
	state->known = (state->known & ~REGISTER_BIT(number)) | value.known << number;
	state->saved = (state->saved & ~REGISTER_BIT(number)) | value.saved << number;
}

/* Makes the caller the current frame, and forgets each register that is not in @kept. */
INLINE enum stop unwind_return(struct unwind_state *state, uint64_t return_address, uint64_t sp,
			       uint32_t kept)
{
	return_address = arch_code_address(return_address);
	if (return_address < UNWIND_LOWEST_CODE || sp % 8)
		return STOP_BAD_FRAME;
	if (sp < state->registers[ARCH_SP] && ++state->switches > UNWIND_MAX_SWITCHES)
		return STOP_BAD_FRAME;
	if (sp == state->registers[ARCH_SP] && return_address - 1 == state->pc)
		return STOP_BAD_FRAME;

	state->pc = return_address - 1;
	state->registers[ARCH_SP] = sp;
	state->known &= (kept | REGISTER_BIT(ARCH_SP)) & ~REGISTER_BIT(ARCH_LR);
	state->sp_inexact = state->may_have_adapted = false;
	state->is_in_call = true;
	return STOP_NONE;
}

/* What libraries put in the place of a return address that must never be used. */
INLINE bool address_is_placeholder(uint64_t address)
{
	/* On arm64, the first function may have signed it. */
	address = arch_code_address(address);
	if ((uint16_t)(address >> 16) != 0xdead)
		return !address || address == arch_code_address(UINT64_MAX);
	return address == 0xdeadbeef || address == arch_code_address(0xdeadbeefdeadbeef) ||
	       address == arch_code_address(0xdeaddeaddeaddead);
}

/* unwind_return() for a step by @rule. */
INLINE enum stop unwind_return_by_rule(struct unwind_state *state, const struct unwind_rule *rule,
				       uint64_t return_address, uint64_t cfa, uint32_t kept)
{
	if (!address_is_placeholder(return_address))
		return unwind_return(state, return_address, cfa,
				     kept | -(uint32_t)(rule->flags & RULE_KEEPS_REGISTERS));
	/*
	 * Assembly whose CFI ignores its pushes seems to be a leaf without a frame, or to have been
	 * called with a misaligned stack. Go, which saves no registers, marks its own roots.
	 */
	if (cfa % UNWIND_CALL_ALIGNMENT == 0 && rule->aux != PLACE_LOST &&
	    cfa > state->registers[ARCH_SP] + 8)
		state->dead_end = DEAD_END_PLACEHOLDER;
	return STOP_BAD_FRAME;
}

/* The walk has come to a RULE_NO_CALL by a return address. */
INLINE enum stop unwind_planted(struct unwind_state *state, const struct unwind_rule *rule)
{
	if (state->registers[ARCH_SP] % UNWIND_CALL_ALIGNMENT == 0 && !state->may_have_adapted)
		state->dead_end = rule->flags & RULE_BEFORE_FIBER_EXIT ? DEAD_END_FIBER_EXIT :
									 DEAD_END_PLANTED;
	return STOP_BAD_FRAME;
}

INLINE enum stop unwind_from_cfa(struct unwind_env *env, struct unwind_state *state,
				 const struct unwind_rule *rule, uint64_t cfa)
{
	struct unwind_value caller =
		unwind_locate(env, state, rule, rule->return_address, ARCH_SP, cfa);
	struct unwind_value fp = unwind_locate(env, state, rule, rule->fp, ARCH_FP, cfa);
	struct unwind_value aux = unwind_locate(env, state, rule, rule->aux, ARCH_AUX, cfa);
	uint64_t return_address = caller.content;
	enum stop stop = caller.known ? STOP_NONE : STOP_REGISTER_LOST;

	if (!stop && caller.saved)
		stop = unwind_read(env, caller.content, &return_address);
	if (!stop)
		stop = unwind_return_by_rule(state, rule, return_address, cfa, 0);
	if (stop)
		return stop;
	unwind_assign(state, ARCH_FP, fp);
	unwind_assign(state, ARCH_AUX, aux);

	if (rule->flags & RULE_INJECTED) {
		state->pc++;
		state->is_in_call = false;
#if ARCH_HAS_LINK_REGISTER
		/* The runtime pushed the link register first. */
		unwind_assign(state, ARCH_LR,
			      (struct unwind_value){ .content = cfa, .known = 1, .saved = 1 });
		state->registers[ARCH_SP] += 16;
#endif
	}
	return STOP_NONE;
}

/* A signal interrupts at any instruction, so every register is recovered and pc is exact. */
INLINE enum stop unwind_signal(struct unwind_env *env, struct unwind_state *state)
{
	uint64_t frame = state->registers[ARCH_SP], pc = 0, sp = 0;
	enum stop stop;

	if (state->sp_inexact)
		return STOP_REGISTER_LOST;
	stop = unwind_read(env, frame + arch_signal_offset(ARCH_SP), &sp);
	if (!stop)
		stop = unwind_read(env, frame + ARCH_SIGNAL_PC, &pc);
	if (stop)
		return stop;
	if (sp <= frame && ++state->switches > UNWIND_MAX_SWITCHES)
		return STOP_BAD_FRAME;

	for (uint32_t number = 0; number < ARCH_REGISTERS; number++)
		state->registers[number] = frame + arch_signal_offset(number);
	state->registers[ARCH_SP] = sp;
	state->pc = pc;
	state->is_in_call = false;
	state->known = ALL_REGISTERS;
	state->saved = ALL_REGISTERS & ~REGISTER_BIT(ARCH_SP);
	return STOP_NONE;
}

/* The goroutine is in the prologue of the function that needs more stack. */
INLINE enum stop unwind_go_grow(struct unwind_env *env, struct unwind_state *state,
				const struct unwind_rule *rule)
{
	uint64_t goroutine = 0, sp = 0, pc = 0;
	enum stop stop = go_served_goroutine(env, state, rule, &goroutine);

	if (stop)
		return stop;
	/* The thread has given the goroutine up, and is in the scheduler for good. */
	if (!goroutine)
		return STOP_WHOLE;
	stop = unwind_read(env, goroutine + GO_SAVED_SP, &sp);
	if (!stop)
		stop = unwind_read(env, goroutine + GO_SAVED_PC, &pc);
	if (!stop)
		stop = unwind_return(state, pc, sp, 0);
#if ARCH_HAS_LINK_REGISTER
	unwind_assign(state, ARCH_LR,
		      (struct unwind_value){
			      .content = goroutine + 8UL * rule->index, .known = 1, .saved = 1 });
#endif
	return stop;
}

INLINE enum stop unwind_step_any(struct unwind_env *env, struct unwind_state *state,
				 const struct unwind_rule *rule)
{
	uint64_t cfa = 0, result = 1;
	enum stop stop;

	if (rule->flags & RULE_NO_CALL && state->is_in_call)
		return unwind_planted(state, rule);
	if (rule->flags & RULE_AFTER_CLONE && !unwind_register(env, state, ARCH_RESULT, &result) &&
	    !result)
		return STOP_WHOLE;

	switch (rule->kind) {
	case RULE_CFA:
	case RULE_CFA_LOAD:
	case RULE_CFA_INDEXED:
		stop = unwind_cfa(env, state, rule, &cfa);
		break;
	case RULE_GO_SYSTEM:
		stop = go_system_cfa(env, state, rule, &cfa);
		/* The vDSO reuses g's register. Since Go 1.21 there is a frame pointer to go by. */
		if (stop && !ARCH_HAS_LINK_REGISTER && rule->offset == 16) {
			stop = unwind_register(env, state, ARCH_FP, &cfa);
			cfa += 16;
		}
		break;
	case RULE_GO_CALLS_C:
		stop = go_calls_c_cfa(env, state, rule, &cfa);
		break;
	case RULE_GO_CALLED_BACK:
		stop = go_called_back_cfa(env, state, rule, &cfa);
		break;
	case RULE_GO_GROW:
		return unwind_go_grow(env, state, rule);
	case RULE_FRAME_POINTER:
		/* bpf/unwind/generated.h takes this step. */
		return STOP_NO_RULE;
	case RULE_SIGNAL:
		return unwind_signal(env, state);
	default:
		return rule->offset ? (enum stop)rule->offset : STOP_NO_RULE;
	}
	return stop ? stop : unwind_from_cfa(env, state, rule, cfa);
}

/* Nearly every frame has its CFA in sp or fp, and its saved registers at offsets from the CFA. */
INLINE bool unwind_is_plain(const struct unwind_state *state, const struct unwind_rule *rule)
{
	return rule->kind == RULE_CFA && (rule->base == ARCH_SP || rule->base == ARCH_FP) &&
	       PLACE_KIND(rule->return_address) == PLACE_CFA &&
	       !(rule->flags & ~RULE_KEEPS_REGISTERS) &&
	       !(PLACE_KIND(rule->fp | rule->aux) & ~PLACE_CFA) && !state->sp_inexact;
}

/* Does the same as unwind_step_any(), in far fewer instructions. */
INLINE enum stop unwind_step_plain(struct unwind_env *env, struct unwind_state *state,
				   const struct unwind_rule *rule)
{
	const uint32_t followed = REGISTER_BIT(ARCH_FP) | REGISTER_BIT(ARCH_AUX);
	uint64_t cfa = state->registers[ARCH_SP], return_address = 0;
	enum stop stop =
		rule->base == ARCH_FP ? unwind_register(env, state, ARCH_FP, &cfa) : STOP_NONE;

	cfa += rule->offset;
	if (!stop)
		stop = unwind_read_usual(env, cfa + PLACE_BYTES(rule->return_address),
					 &return_address);
	if (!stop)
		stop = unwind_return_by_rule(state, rule, return_address, cfa, followed);
	if (stop)
		return stop;
	if (PLACE_KIND(rule->fp))
		unwind_assign(state, ARCH_FP,
			      (struct unwind_value){ .content = cfa + PLACE_BYTES(rule->fp),
						     .known = 1,
						     .saved = 1 });
	if (PLACE_KIND(rule->aux))
		unwind_assign(state, ARCH_AUX,
			      (struct unwind_value){ .content = cfa + PLACE_BYTES(rule->aux),
						     .known = 1,
						     .saved = 1 });
	return STOP_NONE;
}

/* Moves @state to the caller by @rule, the rule for state->pc. Returns STOP_NONE if it did. */
INLINE enum stop unwind_step(struct unwind_env *env, struct unwind_state *state,
			     const struct unwind_rule *rule)
{
	return unwind_is_plain(state, rule) ? unwind_step_plain(env, state, rule) :
					      unwind_step_any(env, state, rule);
}
