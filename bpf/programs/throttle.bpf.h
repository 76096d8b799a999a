/* Applies bpf/abi/throttle.h to samples of CPU and wall time. */
#pragma once

#include "bpf/abi/throttle.h"
#include "bpf/programs/maps.bpf.h"

/* Only a thread that has had a sample over its share has an entry. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, struct throttle);
} throttles SEC(".maps");

/* A thread's runs and its waits each pay for their own samples. */
INLINE uint64_t throttle_key(const struct sample_record *sample)
{
	return (sample->identity.start_time << 24 ^ sample->tid) << 1 | !!sample->wait.length;
}

/* How much of its thread's time pays for a sample. */
INLINE uint64_t sample_span(const struct sample_record *sample)
{
	return sample->wait.length ? sample->weight : config.period * (1 + sample->more_ticks);
}

/*
 * The weight of a running thread's wall-time sample: what the thread has run since its last sample,
 * plus an estimate for the rest of the stride, which the next sample corrects.
 */
INLINE uint64_t busy_time_carry(struct throttle *throttle)
{
	int64_t weight = throttle->carry + (int64_t)throttle->left;

	weight = weight > 0 ? weight : 0;
	throttle->carry -= weight;
	return weight;
}

/* Call it after sample_begin(). Returns whether to take the sample, and sets its true weight. */
GLOBAL int throttle_admits(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct slot_counters *counts = array_get(&counters, slot);
	struct sample_record *sample;
	struct throttle *throttle;
	uint64_t key, weight;

	if (!scratch || !counts)
		return true;
	sample = &scratch->sample;
	key = throttle_key(sample);
	throttle = map_get(&throttles, &key);
	if (!throttle)
		return true;
	weight =
		throttle_weigh(throttle, sample_span(sample), config.period, bpf_get_prandom_u32());
	if (config.is_wall && !sample->wait.length)
		throttle->carry += (int64_t)sample->weight;
	if (!weight) {
		counts->skipped++;
		return false;
	}
	if (!sample->wait.length)
		sample->more_ticks = weight / config.period - 1;
	sample->weight =
		config.is_wall && !sample->wait.length ? busy_time_carry(throttle) : weight;
	return true;
}

/* Call it when the walk is done, before the sample is sent. */
GLOBAL int throttle_account(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct throttle fresh = { .debt = -THROTTLE_CREDIT }, *throttle;
	struct sample_record *sample;
	uint64_t key, cost;

	/* The idle tasks of all CPUs have one id, and no time that could be taken from them. */
	if (!scratch || !scratch->sample.tid)
		return 0;
	sample = &scratch->sample;
	cost = bpf_ktime_get_ns() - sample->header.time;
	cost = cost < THROTTLE_MAX_COST ? cost : THROTTLE_MAX_COST;
	key = throttle_key(sample);
	throttle = map_get(&throttles, &key);
	if (throttle) {
		throttle_charge(throttle, cost);
	} else if (cost * THROTTLE_RATIO > sample_span(sample)) {
		throttle_charge(&fresh, cost);
		bpf_map_update_elem(&throttles, &key, &fresh, BPF_ANY);
	}
	/*
	 * The timer leaves out the ticks that fall due during a sample. Wall time loses nothing,
	 * since it reads the thread's clock.
	 */
	if (!config.is_wall) {
		sample->more_ticks += cost / config.period;
		sample->weight += cost / config.period * config.period;
	}
	return 0;
}
