/*
 * Samples the allocation that a probe has picked. A uprobe's program can be preempted, so it cannot
 * use its CPU's slot. It locks one of those that follow the CPUs' own.
 */
#pragma once

#include "bpf/programs/dispatch.bpf.h"

#define SLOT_TRIES 8

/* The slots that are in use. Linux 5.10 has no other atomic test and set. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, uint32_t);
} probe_slots SEC(".maps");

/* Returns 0 if no slot is free. The sample then counts as lost. */
GLOBAL int probe_slot_lock(void)
{
	uint32_t cpu = bpf_get_smp_processor_id();
	struct slot_counters *counts = array_get(&counters, cpu);
	const struct probed_thread *thread = probed_thread_find();

	if (!counts || !thread)
		return 0;
	for (uint32_t i = 0; i < SLOT_TRIES; i++) {
		uint32_t slot = config.cpus + (cpu + i) % (config.cpus + 1);

		if (!(int)bpf_map_update_elem(&probe_slots, &slot, &slot, BPF_NOEXIST))
			return (int)slot;
	}
	ATOMIC_ADD(&counts->lost.samples, 1);
	ATOMIC_ADD(&counts->lost.weight, thread->amount.bytes);
	ATOMIC_ADD(&counts->lost.part, thread->amount.objects);
	return 0;
}

/* Returns whether the sample is wanted. */
GLOBAL int probe_sample_begin(uint32_t slot)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	const struct probed_thread *thread = probed_thread_find();
	struct scratch *scratch = array_get(&scratches, slot);
	struct allocation_key *key;
	struct heap_entry *heap;

	if (!thread || !scratch)
		return false;
	scratch->sample.header.time = bpf_ktime_get_ns();
	if (!sample_begin(scratch, slot, task))
		return false;
	key = &scratch->sample.allocation.key;
	*key = heap_key(task, 0);
	key->serial = key_mix(key_mix(config.seed, thread->block), scratch->sample.header.time) | 1;
	scratch->notice = (struct heap_notice){ .serial = key->serial, .amount = thread->amount };
	scratch->sample.weight = thread->amount.bytes;
	scratch->sample.allocation.objects = thread->amount.objects;
	scratch->sample.flags |= SAMPLE_PROBED;
	if (!allocation_track(slot) || !block_put(key->process, thread->block, key->serial)) {
		allocation_end(key->process, key->serial);
		scratch->sample.flags |= SAMPLE_UNTRACKED;
	}
	/* No seccomp filter can hide a free from a probe. */
	heap = map_get(&heaps, &key->process);
	if (heap)
		heap->filters = UINT32_MAX;
	return true;
}

/* Unlocks the slot, and charges the thread for the time that its sample has taken. */
GLOBAL int probe_sample_end(uint32_t slot, uint32_t is_sent)
{
	struct probed_thread *thread = probed_thread_find();
	struct probed_process *process = thread ? array_get(&probed, thread->process) : NULL;

	bpf_map_delete_elem(&probe_slots, &slot);
	if (!process)
		return 0;
	if (!is_sent)
		block_free(heap_key((void *)bpf_get_current_task(), 0).process, thread->block);
	cost_charge(&thread->cost, process,
		    clamped(thread_clock_read(bpf_ktime_get_ns()) - thread->picked_at, 0,
			    MAX_SAMPLE_TIME));
	return 0;
}

INLINE int probe_sample(void *context, void *samplers)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct scratch *scratch;
	uint32_t slot;

	/*
	 * Never taken. Since Linux 6.13 a program without a tail call may get one stack for each
	 * CPU, which a thread that preempts this one would overwrite.
	 */
	if (!config.is_probed)
		bpf_tail_call(context, samplers, RUNTIME_KINDS);
	slot = probe_slot_lock();
	if (!slot)
		return 0;
	scratch = array_get(&scratches, slot);
	if (!scratch || !probe_sample_begin(slot))
		return probe_sample_end(slot, false);
	scratch->sample.stop =
		user_stack_find(NULL, task, NULL, scratch) ?: user_stack_walk(scratch);
	return probe_sample_end(slot, sample_send(scratch));
}

SEC("uprobe")
int lsprofd_probed(void *context)
{
	return probe_sample(context, &probe_samplers);
}

SEC("uprobe")
int lsprofd_linked(void *context)
{
	return probe_sample(context, &link_samplers);
}
