/*
 * Keeps the time that goes into sampling a thread within a share of the thread's own time. It
 * compiles for BPF and for the host. All amounts are nanoseconds of that thread.
 *
 * Each sample runs up a debt, which a stride (a stretch of the thread's own time) pays off. One
 * point is picked at random in a stride, and the sample there weighs all of it. A stride's length
 * is fixed before its point is, so costly stacks are favoured no more than cheap ones, and totals
 * are right to within one stride.
 */
#pragma once

#include "bpf/abi/arch.h"

/* 4% for what is measured leaves 1% for the interrupt and for the caches that a walk evicts. */
#define THROTTLE_RATIO 25

/* A thread starts with this credit and saves up no more, so a rare slow sample changes nothing. */
#define THROTTLE_CREDIT 10000000

/* A sample that seems to cost more than this was held up by a hypervisor. */
#define THROTTLE_MAX_COST 8000000

/* How many samples it takes for a slow one to be mostly forgotten. */
#define THROTTLE_MEMORY 256

struct throttle {
	int64_t debt;
	uint64_t peak;	 /* the highest recent cost */
	uint64_t stride; /* or 0, once its point has passed */
	uint64_t left;	 /* of the stride */
	uint64_t point;	 /* the value of @left at which the sample is due */
	/* Run time that is in no sample's weight yet; negative if a sample was ahead. */
	int64_t carry;
};

/*
 * A sample far slower than all recent ones was probably held up, and costs little more than the
 * credit. If its stack was the cause, the next such sample costs in full.
 */
INLINE void throttle_charge(struct throttle *throttle, uint64_t cost)
{
	uint64_t most = THROTTLE_CREDIT / THROTTLE_RATIO + 2 * throttle->peak;

	throttle->debt += (int64_t)((cost < most ? cost : most) * THROTTLE_RATIO);
	throttle->peak -= throttle->peak / THROTTLE_MEMORY;
	throttle->peak = cost > throttle->peak ? cost : throttle->peak;
}

/* @time must fit into what is left of the stride. */
INLINE uint64_t throttle_advance(struct throttle *throttle, uint64_t time)
{
	uint64_t weight = throttle->stride;

	throttle->left -= time;
	if (throttle->left > throttle->point)
		return 0;
	throttle->stride = 0;
	return weight;
}

/*
 * Returns the weight for a sample that would stand for @time, or 0 if it is to be skipped. Strides
 * are multiples of @period.
 */
INLINE uint64_t throttle_weigh(struct throttle *throttle, uint64_t time, uint64_t period,
			       uint32_t random)
{
	uint64_t part = time < throttle->left ? time : throttle->left;
	uint64_t weight = throttle_advance(throttle, part), stride;

	time -= part;
	if (!time)
		return weight;
	stride = throttle->debt > 0 ? (uint64_t)throttle->debt / period * period : 0;
	if (stride <= time) {
		throttle->debt -= (int64_t)time;
		if (throttle->debt < -THROTTLE_CREDIT)
			throttle->debt = -THROTTLE_CREDIT;
		return weight + time;
	}
	throttle->debt -= (int64_t)stride;
	throttle->stride = throttle->left = stride;
	throttle->point = stride * random >> 32;
	return weight + throttle_advance(throttle, time);
}
