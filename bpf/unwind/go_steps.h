/* Steps between a goroutine's stack and the system stack. Include bpf/unwind/unwind.h instead. */
#pragma once

#include "bpf/abi/go_layout.h"
#include "bpf/abi/rule.h"

/*
 * Rules do not follow the register that holds g, so the leaf's is used, and the caller must check
 * it.
 */
INLINE enum stop go_find_thread(struct unwind_env *env, const struct unwind_state *state,
				uint64_t *g, uint64_t *thread)
{
	enum stop stop = STOP_NONE;

	*g = state->registers[ARCH_GO_G];
	if (state->saved & REGISTER_BIT(ARCH_GO_G))
		stop = unwind_read(env, *g, g);
	return stop ? stop : unwind_read(env, *g + GO_THREAD, thread);
}

/* Returns STOP_NONE if the stack of @g holds the current frame. */
INLINE enum stop go_check_stack(struct unwind_env *env, const struct unwind_state *state,
				uint64_t g)
{
	uint64_t sp = state->registers[ARCH_SP], low = 0, high = 0;
	enum stop stop = unwind_read(env, g + GO_STACK_LOW, &low);

	if (!stop)
		stop = unwind_read(env, g + GO_STACK_HIGH, &high);
	if (stop)
		return stop;
	return sp < low || sp > high ? STOP_REGISTER_LOST : STOP_NONE;
}

/* The goroutine that the system stack is working for, or 0. */
INLINE enum stop go_served_goroutine(struct unwind_env *env, const struct unwind_state *state,
				     const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t g = 0, thread = 0;
	enum stop stop = go_find_thread(env, state, &g, &thread);

	if (!stop)
		stop = go_check_stack(env, state, g);
	return stop ? stop : unwind_read(env, thread + rule->addend, ret);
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
INLINE enum stop go_calls_c_cfa(struct unwind_env *env, struct unwind_state *state,
				const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t sp = state->registers[ARCH_SP], goroutine = 0, depth = 0, high = 0;
	enum stop stop = unwind_read(env, sp + rule->addend, &goroutine);

	if (!stop)
		stop = unwind_read(env, sp + 8UL * rule->index, &depth);
	if (!stop && goroutine)
		stop = unwind_read(env, goroutine + GO_STACK_HIGH, &high);
	/* C code may have changed the register that holds g. */
	if (!stop && goroutine) {
		state->registers[ARCH_GO_G] = goroutine;
		state->saved &= ~REGISTER_BIT(ARCH_GO_G);
	}
	/* A call from the system stack has no goroutine, and saves its stack pointer itself. */
	*ret = (goroutine ? high - depth : depth) + rule->offset;
	return stop;
}

/*
 * A callback from C has a frame on each stack, and its callers are on the system stack. g0 has the
 * innermost such frame there, and each frame has the next.
 */
INLINE enum stop go_called_back_cfa(struct unwind_env *env, struct unwind_state *state,
				    const struct unwind_rule *rule, uint64_t *ret)
{
	uint64_t g = 0, thread = 0, link = state->go_callback + GO_OUTER_CALLBACK, sp = 0;
	enum stop stop;

	if (!state->go_callback) {
		stop = go_find_thread(env, state, &g, &thread);
		if (!stop)
			stop = unwind_read(env, thread + rule->addend, &g);
		if (!stop)
			stop = go_check_stack(env, state, g);
		if (!stop)
			stop = unwind_read(env, thread + GO_SYSTEM_G, &g);
		if (stop)
			return stop;
		link = g + GO_SAVED_SP;
	}
	stop = unwind_read(env, link, &sp);
	state->go_callback = sp;
	*ret = sp + rule->offset;
	return stop;
}
