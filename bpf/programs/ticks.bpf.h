/*
 * A timer runs a little faster than the frequency, so that it keeps in step with no program; see
 * daemon/kernel/detune.h. The surplus ticks are dropped here, and each that stays weighs a
 * period.
 */
#pragma once

#include "bpf/programs/maps.bpf.h"

INLINE void drops_extend(struct tick_drops *drops)
{
	uint64_t point = bpf_get_prandom_u32();

	drops->countdown += (int64_t)(drops->rest + point);
	drops->rest = WHOLE_TICK - point;
}

/*
 * Ticks use up a countdown, each by its surplus. One point is picked at random in each WHOLE_TICK
 * of it, so every tick is as likely to be dropped, and the total is right to within one.
 */
GLOBAL int tick_is_surplus(uint32_t cpu)
{
	struct scratch *scratch = array_get(&scratches, cpu);
	struct slot_counters *counts = array_get(&counters, cpu);
	uint64_t surplus;

	if (!scratch || !counts)
		return false;
	surplus = counts->surplus;
	if (!scratch->drops.rest)
		drops_extend(&scratch->drops);
	/* A timer that starts anew loses the period that it was in, half a tick on average. */
	if (surplus != scratch->drops.surplus)
		scratch->drops.countdown += WHOLE_TICK / 2;
	scratch->drops.surplus = surplus;
	scratch->drops.countdown -= (int64_t)surplus;
	if (scratch->drops.countdown >= 0)
		return false;
	drops_extend(&scratch->drops);
	return true;
}

/*
 * Returns whether the CPU limit leaves this tick out. A stride's length is fixed before its point
 * is picked at random, so weights are true whenever the rate changes.
 */
GLOBAL int tick_is_thinned(uint32_t cpu)
{
	struct scratch *scratch = array_get(&scratches, cpu);
	struct tick_stride *stride;

	if (!scratch)
		return false;
	stride = &scratch->stride;
	if (!stride->left) {
		stride->length = stride->left = 1U << variables.thinning;
		stride->point = stride->length > 1 ? bpf_get_prandom_u32() % stride->length : 0;
	}
	return --stride->left != stride->point;
}
