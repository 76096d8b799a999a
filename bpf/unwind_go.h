/* Finds a goroutine's stack from its thread's system stack. Include bpf/unwind.h instead. */
#pragma once

#include "bpf/go_layout.h"
#include "bpf/rule.h"

/*
 * The goroutine that the system stack is working for, or 0. Rules do not follow the register that
 * holds g, so the leaf's value is taken, and believed only if that g's stack holds this frame.
 */
INLINE enum stop go_served_goroutine(struct unwind_env *env, const struct unwind_state *state,
				     const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t g = state->registers[ARCH_GO_G], low = 0, high = 0, thread = 0;
	enum stop stop = STOP_NONE;

	if (state->saved & REGISTER_BIT(ARCH_GO_G))
		stop = unwind_read(env, g, &g);
	if (!stop)
		stop = unwind_read(env, g + GO_STACK_LOW, &low);
	if (!stop)
		stop = unwind_read(env, g + GO_STACK_HIGH, &high);
	if (!stop)
		stop = unwind_read(env, g + GO_THREAD, &thread);
	if (stop)
		return stop;
	if (state->registers[ARCH_SP] < low || state->registers[ARCH_SP] > high)
		return STOP_REGISTER_LOST;
	return unwind_read(env, thread + rule->addend, ret);
}

INLINE enum stop go_system_cfa(struct unwind_env *env, const struct unwind_state *state,
			       const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t goroutine = 0, sp = 0;
	enum stop stop = go_served_goroutine(env, state, rule, &goroutine);

	if (!stop)
		stop = unwind_read(env, goroutine + GO_SAVED_SP, &sp);
	*ret = sp + rule->offset;
	return stop;
}

/* A callback may move the goroutine's stack, so Go saves a depth in it and not an address. */
INLINE enum stop go_calls_c_cfa(struct unwind_env *env, const struct unwind_state *state,
				const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t sp = state->registers[ARCH_SP], goroutine = 0, depth = 0, high = 0;
	enum stop stop = unwind_read(env, sp + rule->addend, &goroutine);

	if (!stop)
		stop = unwind_read(env, sp + 8UL * rule->index, &depth);
	if (!stop && goroutine)
		stop = unwind_read(env, goroutine + GO_STACK_HIGH, &high);
	/* A call from the system stack has no goroutine, and saves its stack pointer itself. */
	*ret = (goroutine ? high - depth : depth) + rule->offset;
	return stop;
}
