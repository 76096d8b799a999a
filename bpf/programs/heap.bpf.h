/*
 * The programs of heap profiles. Live allocations stay in a map here, so that a full ring cannot
 * lose a free. A second map has the processes.
 */
#pragma once

#include "bpf/programs/capture.bpf.h"
#include "bpf/programs/heap_task.bpf.h"
#include "bpf/programs/probe_cost.bpf.h"

/*
 * A CPU's further samples in an epoch count as lost. At its default interval the library stays far
 * below.
 */
#define MAX_SAMPLES_PER_EPOCH 8192

#define SIGNAL_OF(status) ((status)&0x7f)
#define SIGKILL 9
#define SIGSYS 31

/* In the other modes a task is strict, or has been killed by its filter. */
#define SECCOMP_MODE_FILTER 2

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct allocation_key);
	__type(value, struct allocation_entry);
} live_allocations SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, struct heap_entry);
} heaps SEC(".maps");

/* @execs_ago is 1 for the program that exec has just replaced. */
INLINE struct allocation_key heap_key(struct task_struct *task, uint64_t execs_ago)
{
	uint64_t key = key_mix(config.seed, BPF_CORE_READ(task, tgid));

	key = key_mix(key, BPF_CORE_READ(task, group_leader, start_time));
	return (struct allocation_key){ key_mix(key, BPF_CORE_READ(task, self_exec_id) - execs_ago),
					0 };
}

/* Returns the type of the notice in this call of wait4(), or -1. Any program can send one. */
INLINE int notice_type(struct task_struct *task)
{
	const uint64_t *words = task_saved_registers(task, NULL);
	uint64_t pid = 0;

	bpf_probe_read_kernel(&pid, sizeof(pid), words + PT_FIRST_ARGUMENT);
	return pid - HEAP_NOTICE_PID < HEAP_NOTICE_TYPES ? (int)(pid - HEAP_NOTICE_PID) : -1;
}

INLINE bool amount_is_possible(struct heap_amount amount)
{
	return (uint64_t)amount.bytes <= MAX_HEAP_AMOUNT &&
	       (uint64_t)amount.objects <= MAX_HEAP_AMOUNT;
}

INLINE uint64_t fourth_argument(struct task_struct *task)
{
	const uint64_t *words = task_saved_registers(task, NULL);
	uint64_t argument = 0;

	bpf_probe_read_kernel(&argument, sizeof(argument), words + PT_FOURTH_ARGUMENT);
	return argument;
}

INLINE bool notice_read(struct task_struct *task, struct heap_notice *notice)
{
	return target_read(notice, sizeof(*notice), fourth_argument(task)) &&
	       amount_is_possible(notice->amount);
}

INLINE void untracked_add(struct heap_entry *heap, struct heap_amount amount, int64_t sign)
{
	ATOMIC_ADD(&heap->rest.bytes, sign * amount.bytes);
	ATOMIC_ADD(&heap->rest.objects, sign * amount.objects);
}

INLINE void entry_count_add(struct heap_entry *heap, int64_t count)
{
	ATOMIC_ADD(&heap->held, count);
	ATOMIC_ADD(&variables.heap_status.held, count);
}

/* A notice that arrives has passed every seccomp filter of its thread. */
INLINE void filters_note(struct heap_entry *heap, struct task_struct *task)
{
	uint32_t filters = task_filter_count(task);

	if (filters > heap->filters)
		heap->filters = filters;
}

/*
 * Before Linux 6.16 a task has given up its memory by now, and only a new peak shows growth since
 * the last sample. The OOM killer may have taken a part of that memory on any kernel.
 */
INLINE void exit_note(struct heap_entry *heap, struct task_struct *task)
{
	uint64_t resident = task_resident(task), peak = task_peak(task);

	heap->status = task_exit_status(task);
	if (!resident && peak > heap->peak)
		resident = peak;
	if (resident > (SIGNAL_OF(heap->status) == SIGKILL ? heap->resident : 0))
		heap->resident = resident;
}

/* Ends the heap of the current task's process, or of the program that it ran @execs_ago. */
GLOBAL int heap_end(uint32_t execs_ago, uint32_t ending)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	uint64_t process = heap_key(task, execs_ago).process;
	struct heap_entry *heap = bpf_map_lookup_elem(&heaps, &process);

	if (!heap || heap->ending)
		return 0;
	if (ending == ENDING_EXIT)
		exit_note(heap, task);
	/* A filter that no notice has passed may have blocked the notices of frees. */
	if (ending != ENDING_SILENCE && task_filter_count(task) > heap->filters) {
		ending = ENDING_SILENCE;
		ATOMIC_ADD(&variables.heap_status.sandboxed, 1);
	}
	heap->ended = bpf_ktime_get_ns();
	heap->ending = ending;
	ATOMIC_ADD(&variables.heap_status.endings, 1);
	return 0;
}

INLINE struct heap_entry *heap_find_or_begin(struct scratch *scratch)
{
	uint64_t *process = &scratch->sample.allocation.key.process;
	struct heap_entry *heap = bpf_map_lookup_elem(&heaps, process);
	struct heap_entry first = { .started = scratch->sample.header.time,
				    .pid = scratch->sample.pid };

	if (heap)
		return heap;
	if (amount_is_possible(scratch->notice.in_use))
		first.rest = scratch->notice.in_use;
	bpf_map_update_elem(&heaps, process, &first, BPF_NOEXIST);
	return bpf_map_lookup_elem(&heaps, process);
}

/* Returns whether the allocation has an entry of its own now. */
GLOBAL int allocation_track(uint32_t slot)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct scratch *scratch = array_get(&scratches, slot);
	struct allocation_entry entry;
	struct heap_entry *heap;
	uint64_t peak;

	if (!scratch)
		return false;
	heap = heap_find_or_begin(scratch);
	if (!heap)
		return false;
	filters_note(heap, task);
	peak = task_peak(task);
	heap->resident = task_resident(task);
	heap->peak = peak > heap->resident ? peak : heap->resident;
	if (!scratch->notice.serial ||
	    heap->held >= QUOTA_PER_FREE_ENTRY *
				  (variables.heap_status.capacity - variables.heap_status.held))
		return false;
	entry = (struct allocation_entry){ scratch->notice.amount, scratch->sample.header.time };
	if (bpf_map_update_elem(&live_allocations, &scratch->sample.allocation.key, &entry,
				BPF_NOEXIST))
		return false;
	entry_count_add(heap, 1);
	return true;
}

GLOBAL int allocation_untrack(uint32_t slot, uint32_t is_tracked)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct heap_entry *heap;

	if (!scratch || !scratch->notice.serial)
		return 0;
	heap = bpf_map_lookup_elem(&heaps, &scratch->sample.allocation.key.process);
	if (!heap)
		return 0;
	if (is_tracked && !bpf_map_delete_elem(&live_allocations, &scratch->sample.allocation.key))
		entry_count_add(heap, -1);
	untracked_add(heap, scratch->notice.amount, 1);
	return 0;
}

GLOBAL int allocation_exceeds_rate(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct slot_counters *counts = array_get(&counters, slot);

	if (!scratch || !counts)
		return true;
	if (scratch->rate_limit.epoch != scratch->sample.header.time >> EPOCH_BITS)
		scratch->rate_limit =
			(struct rate_limit){ .epoch = scratch->sample.header.time >> EPOCH_BITS };
	if (++scratch->rate_limit.samples <= MAX_SAMPLES_PER_EPOCH)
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
	bool is_wanted, is_tracked;

	if (type < 0 || type == HEAP_FREED || !scratch || !notice_read(task, &scratch->notice))
		return 0;
	sample = &scratch->sample;
	sample->header.time = bpf_ktime_get_ns();
	sample->allocation.key = heap_key(task, 0);
	is_wanted = sample_begin(scratch, cpu, task);
	if (type == HEAP_SANDBOXED || type == HEAP_UNBOUND)
		heap_end(0, ENDING_SILENCE);
	if (type != HEAP_ALLOCATED) {
		ATOMIC_ADD(type == HEAP_STARTED	 ? &variables.heap_status.started :
			   type == HEAP_BYPASSED ? &variables.heap_status.bypassed :
			   type == HEAP_UNBOUND	 ? &variables.heap_status.unbound :
						   &variables.heap_status.sandboxed,
			   is_wanted);
		return 0;
	}

	sample->allocation.key.serial = scratch->notice.serial;
	if (!is_wanted)
		return allocation_untrack(cpu, false);
	sample->weight = scratch->notice.amount.bytes;
	sample->allocation.objects = scratch->notice.amount.objects;
	if (allocation_exceeds_rate(cpu))
		return allocation_untrack(cpu, false);
	is_tracked = allocation_track(cpu);
	if (!is_tracked)
		sample->flags |= SAMPLE_UNTRACKED;
	sample->stop = user_stack_find(NULL, task, NULL, scratch) ?: user_stack_walk(scratch);
	if (!sample_send(scratch) || !is_tracked)
		allocation_untrack(cpu, is_tracked);
	return 0;
}

/*
 * A separate program: where the kernel can preempt a program, it skips that program meanwhile, and
 * a free must not be missed.
 */
SEC("raw_tp/sched_process_wait")
int lsprofd_free(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct heap_notice notice = {};
	struct heap_entry *heap;
	struct allocation_key key;

	if (notice_type(task) != HEAP_FREED || !notice_read(task, &notice) || !notice.serial)
		return 0;
	key = heap_key(task, 0);
	key.serial = notice.serial;
	heap = bpf_map_lookup_elem(&heaps, &key.process);
	if (!heap)
		return 0;
	filters_note(heap, task);
	if (bpf_map_delete_elem(&live_allocations, &key))
		untracked_add(heap, notice.amount, -1);
	else
		entry_count_add(heap, -1);
	return 0;
}

/* A thread that its filter has killed still has the fatal call in its registers. */
INLINE void seccomp_kill_note(struct task_struct *task)
{
	uint32_t mode = task_seccomp_mode(task), signal = SIGNAL_OF(task_exit_status(task)), pid;

	if (!mode || !(signal == SIGSYS || (signal == SIGKILL && mode != SECCOMP_MODE_FILTER)) ||
	    (notice_type(task) < 0 && fourth_argument(task) != HEAP_CLOCK_MARK))
		return;
	pid = task_id((uint64_t)BPF_CORE_READ(task, group_leader));
	if (!pid || (config.by_process && !config.by_cgroup && !config.by_name && !chosen_get(pid)))
		return;
	variables.heap_status.last_killed_pid = pid;
	ATOMIC_ADD(&variables.heap_status.killed, 1);
	heap_end(0, ENDING_SILENCE);
}

SEC("raw_tp/sched_process_exit")
int lsprofd_exit(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	seccomp_kill_note(task);
	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	heap_end(0, ENDING_EXIT);
	/* An exec that fails late ends the process without passing its own tracepoint. */
	heap_end(1, ENDING_EXEC);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int lsprofd_exec(void)
{
	probes_note_exec();
	heap_end(1, ENDING_EXEC);
	return 0;
}
