/*
 * The programs that are attached where a stack is walked. Each makes one tail call, into a whole
 * sampler that is built for the process's runtime, or else into the native one. Each of those then
 * has the verifier's limits to itself. On arm64, Linux 5.10 allows a tail call only in a program
 * that calls no function, so all of this is inlined.
 */
#pragma once

#include "bpf/programs/heap.bpf.h"
#include "bpf/programs/probe_calls.bpf.h"

#define SAMPLERS(name)                                 \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, RUNTIME_KINDS);    \
		__uint(key_size, sizeof(uint32_t));    \
		__uint(value_size, sizeof(uint32_t));  \
	} name SEC(".maps")

/* By enum runtime_kind. An array holds programs of one type. */
SAMPLERS(timer_samplers);
SAMPLERS(hook_samplers);
SAMPLERS(probe_samplers);
SAMPLERS(link_samplers);

INLINE uint32_t runtime_kind_of(uint32_t number)
{
	const struct runtime *runtime = array_get(&runtimes, number);

	return runtime ? runtime->kind : RUNTIME_NONE;
}

/*
 * The runtime that the daemon has published for the current process, or else that of its
 * executable's other processes. The executable is asked for once in each generation.
 */
INLINE uint32_t runtime_kind_find(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	uint32_t pid = task_id_read(leader);
	const struct process_entry *entry = map_get(&processes, &pid);
	const struct program_entry *expected;
	uint64_t generation = 0, index = pid, key;

	if (entry && entry->identity.exec_id == BPF_CORE_READ(task, self_exec_id) &&
	    entry->identity.start_time == BPF_CORE_READ(leader, start_time)) {
		if (entry->runtime)
			return runtime_kind_of(entry->runtime);
		generation = entry->generation;
	}
	OPAQUE(index);
	index %= NATIVE_PROCESSES;
	if (generation && variables.native_generations[index] == generation)
		return RUNTIME_NONE;
	key = task_program_key(task);
	expected = map_get(&programs, &key);
	if (expected)
		return runtime_kind_of(expected->runtime);
	variables.native_generations[index] = generation;
	return RUNTIME_NONE;
}

/* A runtime whose sampler is not loaded has an empty slot, and the call then falls through. */
INLINE int dispatch(void *context, void *samplers)
{
	if (variables.has_runtimes && bpf_get_current_pid_tgid())
		bpf_tail_call(context, samplers, runtime_kind_find());
	bpf_tail_call(context, samplers, RUNTIME_NONE);
	return 0;
}

SEC("perf_event")
int lsprofd_timer(struct bpf_perf_event_data *context)
{
	return dispatch(context, &timer_samplers);
}

SEC("raw_tp/" ARCH_IPI_TRACEPOINT)
int lsprofd_ipi(void *context)
{
	const struct scratch *scratch =
		array_get(&scratches, config.cpus + bpf_get_smp_processor_id());

	return scratch && scratch->waiter ? dispatch(context, &hook_samplers) : 0;
}

SEC("uprobe")
int lsprofd_probe(void *context)
{
	return probe_take(context) ? dispatch(context, &probe_samplers) : 0;
}

/* The same for a link of uprobes. The kernel keeps those programs apart from a perf event's. */
SEC("uprobe")
int lsprofd_link(void *context)
{
	return probe_take(context) ? dispatch(context, &link_samplers) : 0;
}

SEC("raw_tp/sched_process_wait")
int lsprofd_notice(void *context)
{
	int type = notice_type((void *)bpf_get_current_task());

	return type < 0 || type == HEAP_FREED ? 0 : dispatch(context, &hook_samplers);
}
