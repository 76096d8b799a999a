/*
 * The programs of heap profiles. What is in use stays in a map here, so that a full ring cannot
 * lose a free. A process has an entry too, with what it holds that has none.
 */
#pragma once

#include "bpf/capture.bpf.h"

/* Further samples count as lost. The library stays far below this, unless it is told otherwise. */
#define MAX_SAMPLES_PER_EPOCH 8192

struct heap_news heap_news;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct holding_key);
	__type(value, struct holding_entry);
} holdings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, struct holding_entry);
} heaps SEC(".maps");

/* @execs_ago is 1 for the program that exec has just replaced. */
INLINE struct holding_key heap_key(struct task_struct *task, uint64_t execs_ago)
{
	uint64_t key = key_mix(config.seed, BPF_CORE_READ(task, tgid));

	key = key_mix(key, BPF_CORE_READ(task, group_leader, start_time));
	return (struct holding_key){ key_mix(key, BPF_CORE_READ(task, self_exec_id) - execs_ago),
				     0 };
}

/* Returns the type of the notice that this call of wait4() holds, or -1. Any program can send one.
 */
INLINE int notice_type(struct task_struct *task)
{
	const uint64_t *words = task_saved_registers(task, NULL);
	uint64_t pid = 0;

	bpf_probe_read_kernel(&pid, sizeof(pid), words + PT_FIRST_ARGUMENT);
	return pid - HEAP_NOTICE_PID <= HEAP_SANDBOXED ? (int)(pid - HEAP_NOTICE_PID) : -1;
}

INLINE bool amount_is_possible(struct heap_amount amount)
{
	return (uint64_t)amount.bytes <= MAX_HEAP_AMOUNT &&
	       (uint64_t)amount.objects <= MAX_HEAP_AMOUNT;
}

INLINE bool notice_read(struct task_struct *task, struct heap_notice *notice)
{
	const uint64_t *words = task_saved_registers(task, NULL);
	uint64_t address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), words + PT_FOURTH_ARGUMENT);
	return target_read(notice, sizeof(*notice), address) && amount_is_possible(notice->amount);
}

INLINE void rest_add(uint64_t process, struct heap_amount amount, int64_t sign)
{
	struct holding_key key = { process, 0 };
	struct holding_entry *rest = map_get(&holdings, &key);

	if (!rest)
		return;
	ATOMIC_ADD(&rest->amount.bytes, sign * amount.bytes);
	ATOMIC_ADD(&rest->amount.objects, sign * amount.objects);
}

INLINE void heap_end(struct holding_key key, enum heap_ending ending)
{
	struct holding_entry *rest = map_get(&holdings, &key);

	if (!rest || rest->ending)
		return;
	rest->time = bpf_ktime_get_ns();
	rest->ending = ending;
	ATOMIC_ADD(&heap_news.endings, 1);
}

/* Returns whether it has an entry of its own now. */
GLOBAL int allocation_hold(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct holding_entry entry = {};
	struct holding_key key = {};

	if (!scratch)
		return false;
	key.process = scratch->sample.allocation.key.process;
	entry.time = scratch->sample.header.time;
	if (!map_get(&holdings, &key)) {
		if (amount_is_possible(scratch->notice.in_use))
			entry.amount = scratch->notice.in_use;
		/* Without its process's entry, nothing would ever remove an allocation's. */
		if (map_is_full(bpf_map_update_elem(&holdings, &key, &entry, BPF_NOEXIST)))
			return false;
	}
	key.serial = scratch->notice.serial;
	entry.amount = scratch->notice.amount;
	return key.serial && !bpf_map_update_elem(&holdings, &key, &entry, BPF_ANY);
}

GLOBAL int allocation_release(uint32_t slot, uint32_t is_held)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch || !scratch->notice.serial)
		return 0;
	if (is_held)
		bpf_map_delete_elem(&holdings, &scratch->sample.allocation.key);
	rest_add(scratch->sample.allocation.key.process, scratch->notice.amount, 1);
	return 0;
}

GLOBAL int allocation_is_too_many(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct slot_counters *counts = array_get(&counters, slot);

	if (!scratch || !counts)
		return true;
	if (scratch->pace.epoch != scratch->sample.header.time >> EPOCH_BITS)
		scratch->pace = (struct pace){ .epoch = scratch->sample.header.time >> EPOCH_BITS };
	if (++scratch->pace.samples <= MAX_SAMPLES_PER_EPOCH)
		return false;
	sample_lose(counts, &scratch->sample);
	return true;
}

SEC("raw_tp/sched_process_wait")
int lsprofd_malloc(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, cpu);
	int type = notice_type(task);
	struct sample_record *sample;
	bool is_wanted, is_held;

	if (type < 0 || type == HEAP_FREED || !scratch || !notice_read(task, &scratch->notice))
		return 0;
	sample = &scratch->sample;
	sample->header.time = bpf_ktime_get_ns();
	sample->allocation.key = heap_key(task, 0);
	is_wanted = sample_begin(scratch, cpu, task);
	if (type == HEAP_SANDBOXED)
		heap_end(sample->allocation.key, ENDING_SILENCE);
	if (type != HEAP_ALLOCATED) {
		ATOMIC_ADD(type == HEAP_STARTED	 ? &heap_news.started :
			   type == HEAP_BYPASSED ? &heap_news.bypassed :
						   &heap_news.sandboxed,
			   is_wanted);
		return 0;
	}

	sample->allocation.key.serial = scratch->notice.serial;
	if (!is_wanted)
		return allocation_release(cpu, false);
	sample->weight = scratch->notice.amount.bytes;
	sample->allocation.objects = scratch->notice.amount.objects;
	if (allocation_is_too_many(cpu))
		return allocation_release(cpu, false);
	is_held = allocation_hold(cpu);
	if (!is_held)
		sample->flags |= SAMPLE_UNTRACKED;
	sample->stop = user_stack_find(NULL, task, NULL, scratch) ?: user_stack_walk(scratch);
	if (!sample_send(scratch) || !is_held)
		allocation_release(cpu, is_held);
	return 0;
}

/* It is apart, because a kernel that can preempt a program skips that program meanwhile. */
SEC("raw_tp/sched_process_wait")
int lsprofd_free(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct heap_notice notice = {};
	struct holding_key key;

	if (notice_type(task) != HEAP_FREED || !notice_read(task, &notice) || !notice.serial)
		return 0;
	key = heap_key(task, 0);
	key.serial = notice.serial;
	if (bpf_map_delete_elem(&holdings, &key))
		rest_add(key.process, notice.amount, -1);
	return 0;
}

SEC("raw_tp/sched_process_exit")
int lsprofd_exit(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	heap_end(heap_key(task, 0), ENDING_EXIT);
	/* An exec that fails late ends the process without passing its own tracepoint. */
	heap_end(heap_key(task, 1), ENDING_EXIT);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int lsprofd_exec(void)
{
	heap_end(heap_key((void *)bpf_get_current_task(), 1), ENDING_EXIT);
	return 0;
}
