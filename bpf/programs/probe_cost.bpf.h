/*
 * Adds up what uprobes cost a process, and stops before it is slowed by a tenth. Each limit is a
 * token bucket, kept as the time up to which its costs are paid for.
 */
#pragma once

#include "bpf/abi/heap_probes.h"
#include "bpf/programs/task.bpf.h"

/*
 * A thread may spend one part in this many of its time on probes, and all threads together that
 * share of their CPUs. Each can save up for a second. The rest of the tenth is for what a trap does
 * to the program's caches, which cannot be timed.
 */
#define PROBE_COST_RATIO 17
#define PROBE_SAVING_TIME 1000000000L

/* New threads have saved nothing, so all threads share an overdraft, which is repaid slowly. */
#define PROBE_OVERDRAFT 20000000L
#define PROBE_OVERDRAFT_RATIO 200

/* Longer times are the allocator's own work, or were taken by a hypervisor. */
#define MAX_TRAP_TIME_FACTOR 4
#define MAX_SAMPLE_TIME 2000000L

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___probed {
	struct {
		unsigned long long run_delay;
	} sched_info; /* with CONFIG_SCHED_INFO */
};

#pragma clang attribute pop

/* Its times are by thread_clock_read(). */
struct thread_cost {
	int64_t paid_until;
	int64_t trap_time; /* a moving average */
};

SHARED_ARRAY(probed, struct probed_process, MAX_PROBED_PROCESSES);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct probe_site_key);
	__type(value, struct probe_site);
} probe_sites SEC(".maps");

/* A record only wakes the daemon's thread that takes probes out. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} probe_alarms SEC(".maps");

INLINE void probe_alarm_raise(void)
{
	uint64_t nothing = 0;

	bpf_ringbuf_output(&probe_alarms, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

INLINE void probes_stop(struct probed_process *process, enum probe_stop stop)
{
	if (process->stop)
		return;
	process->stopped_at = bpf_ktime_get_ns();
	process->stop = stop;
	probe_alarm_raise();
}

/* Stands still while the thread waits for a CPU, so that a busy host hides no cost. */
INLINE int64_t thread_clock_read(uint64_t now)
{
	struct task_struct___probed *task = (void *)bpf_get_current_task();

	return (int64_t)(now - (bpf_core_field_exists(task->sched_info.run_delay) ?
					BPF_CORE_READ(task, sched_info.run_delay) :
					0));
}

INLINE int64_t later_of(int64_t first, int64_t second)
{
	return first > second ? first : second;
}

INLINE int64_t clamped(int64_t value, int64_t least, int64_t most)
{
	return value > most ? most : later_of(value, least);
}

/* At its first hit, a thread has saved since it began or the probes were attached. */
INLINE struct thread_cost thread_cost_first(const struct probed_process *process)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	int64_t since =
		later_of((int64_t)BPF_CORE_READ(task, start_time), (int64_t)process->attached_at);

	return (struct thread_cost){ .paid_until = thread_clock_read(since),
				     .trap_time = (int64_t)process->trap_time };
}

/*
 * No program can time the trap that runs it. But between a call's first probe and its last lie the
 * way out of one trap and the way into another, with the thread's own caches and contention.
 */
INLINE void trap_time_note(struct thread_cost *thread, const struct probed_process *process,
			   int64_t between)
{
	int64_t least = (int64_t)process->trap_time;

	thread->trap_time =
		(7 * thread->trap_time + clamped(between, least, MAX_TRAP_TIME_FACTOR * least)) >>
		3;
}

/* Threads race for the process's buckets, which can lose a charge only while a bucket is full. */
INLINE int64_t bucket_charge(int64_t *paid_until, int64_t earliest, uint64_t time)
{
	if (*paid_until < earliest)
		*paid_until = earliest;
	ATOMIC_ADD(paid_until, time);
	return *paid_until;
}

INLINE void cost_charge(struct thread_cost *thread, struct probed_process *process, uint64_t cost)
{
	int64_t now = (int64_t)bpf_ktime_get_ns(), clock = thread_clock_read(now);
	uint64_t time = cost * PROBE_COST_RATIO;
	int64_t debt = bucket_charge(&thread->paid_until, clock - PROBE_SAVING_TIME, time) - clock;

	ATOMIC_ADD(&process->cost, cost);
	if (bucket_charge(&process->paid_until, now - PROBE_SAVING_TIME, time / process->cpus) >
	    now + PROBE_OVERDRAFT * PROBE_COST_RATIO)
		probes_stop(process, PROBE_STOP_COST);
	if (debt <= 0)
		return;
	thread->paid_until = clock;
	time = (uint64_t)clamped(debt, 0, (int64_t)time) / PROBE_COST_RATIO * PROBE_OVERDRAFT_RATIO;
	if (bucket_charge(&process->overdraft_until, now, time) >
	    now + PROBE_OVERDRAFT * PROBE_OVERDRAFT_RATIO)
		probes_stop(process, PROBE_STOP_COST);
}

/* NULL unless the current process is probed. */
INLINE struct probed_process *probed_process_find(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct probe_site_key key = {};
	const struct probe_site *site;

	if (!config.is_probed)
		return NULL;
	key.pid = (uint32_t)task_id_read(BPF_CORE_READ(task, group_leader));
	site = map_get(&probe_sites, &key);
	return site ? array_get(&probed, site->process) : NULL;
}

/* The probes follow a process into its next program, where nothing would count their cost. */
INLINE void probes_note_exec(void)
{
	struct probed_process *process = probed_process_find();

	if (process)
		probes_stop(process, PROBE_STOP_EXEC);
}

/* A child inherits the breakpoints with its copy of the memory. */
INLINE void probes_note_fork(struct task_struct *parent, struct task_struct *child)
{
	struct probed_process *process = probed_process_find();

	if (!process || process->has_forked ||
	    BPF_CORE_READ(parent, mm) == BPF_CORE_READ(child, mm))
		return;
	process->has_forked = true;
	probe_alarm_raise();
}
