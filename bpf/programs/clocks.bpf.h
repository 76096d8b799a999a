/*
 * Where threads' clocks are kept: by the address of the task, which takes no read to know. Each has
 * an entry in a hash map. One that runs moves to its seat in an array, if that is free, where it is
 * found without a call. Its entry is then left as it was.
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
 * has no compare-and-swap, so each claimant adds itself, and has the seat if it is alone.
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

/* The next to sit there must never be taken for asleep. */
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
