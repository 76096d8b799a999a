/*
 * Threads' clocks, keyed by the task's address, which is known without a read. Each thread has an
 * entry in a hash map. A running thread's clock moves to its slot in a direct-mapped cache if that
 * is free, where it is found without a helper call. The hash map's entry is stale from then on.
 */
#pragma once

#include "bpf/programs/maps.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, struct thread_clock);
} clocks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct clock_slot);
} clock_slots SEC(".maps");

INLINE struct thread_clock *clock_find(uint64_t task)
{
	struct clock_slot *cached = array_get(&clock_slots, clock_slot_of(task));

	return cached && cached->task == task ? &cached->clock : map_get(&clocks, &task);
}

/*
 * Only for a thread that is about to run on this CPU, whose clock no other can change. Linux 5.10
 * has no compare-and-swap, so each claimant adds itself, and owns the slot if the sum is its own
 * address.
 */
INLINE void clock_slot(uint64_t task, const struct thread_clock *clock)
{
	struct clock_slot *cached = array_get(&clock_slots, clock_slot_of(task));

	if (!cached || cached->task)
		return;
	ATOMIC_ADD(&cached->task, task);
	barrier();
	if (*(volatile uint64_t *)&cached->task == task)
		cached->clock = *clock;
	else
		ATOMIC_ADD(&cached->task, -task);
}

/* The cache slot's next owner must never be seen as asleep. */
INLINE void clock_remove(uint64_t task)
{
	struct clock_slot *cached = array_get(&clock_slots, clock_slot_of(task));

	bpf_map_delete_elem(&clocks, &task);
	if (!cached || cached->task != task)
		return;
	cached->clock.state = THREAD_RUNNING;
	barrier();
	ATOMIC_ADD(&cached->task, -task);
}
