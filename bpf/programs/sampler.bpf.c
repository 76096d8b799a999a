/*
 * The programs that every kind of profile has: one for the timer, and one that follows forks. This
 * file is compiled once as it is, and once for each runtime with RUNTIME set to its name.
 */
#include "bpf/programs/dispatch.bpf.h"
#include "bpf/programs/memory.bpf.h"
#include "bpf/programs/probe_sample.bpf.h"
#include "bpf/programs/threads.bpf.h"
#include "bpf/programs/ticks.bpf.h"
#include "bpf/programs/wall.bpf.h"

#ifndef RUNTIME
#include "bpf/programs/oom.bpf.h"
#include "bpf/programs/release.bpf.h"
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/*
 * A timer's program returns 0, so that perf itself records nothing. Heap and memory profiles have
 * this one.
 */
SEC("perf_event")
int lsprofd_tick(void)
{
	struct slot_counters *counts = array_get(&counters, bpf_get_smp_processor_id());

	if (counts)
		counts->ticks++;
	return 0;
}

SEC("perf_event")
int lsprofd_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, cpu);
	struct slot_counters *counts = array_get(&counters, cpu);
	bool in_kernel = !mode_is_user(context->words[PT_MODE]);
	struct sample_record *sample;

	if (!scratch || !counts)
		return 0;
	counts->ticks++;
	if (tick_is_surplus(cpu) || tick_is_thinned(cpu))
		return 0;
	if (!bpf_get_current_pid_tgid() && (config.is_wall || !task_in_softirq(context, task)))
		return 0;

	sample = &scratch->sample;
	sample->header.time = bpf_ktime_get_ns();
	PREFETCH(scratch, offsetof(struct scratch, frames));
	task_prefetch();
	sample->weight = config.period * scratch->stride.length;
	if (config.is_wall)
		sample->weight =
			busy_time_take(cpu, (uint64_t)task, sample->header.time, sample->weight);
	if (!sample_begin(scratch, cpu, task))
		return 0;
	sample->more_ticks = scratch->stride.length - 1;
	if (!throttle_admits(cpu))
		return 0;
	if (in_kernel) {
		sample->flags |= SAMPLE_IN_KERNEL;
		if (config.kernel_stacks)
			sample_note_kernel_stack(scratch, bpf_get_stack(context, scratch->frames,
									KERNEL_STACK_SIZE, 0));
	}
	sample->stop = user_stack_find(in_kernel ? NULL : context, task, NULL, scratch) ?:
			       user_stack_walk(scratch);
	throttle_account(cpu);
	sample_send(scratch);
	return 0;
}

/* Loaded only when processes or threads are chosen by id. It runs before the child does. */
SEC("raw_tp/sched_process_fork")
int lsprofd_fork(struct bpf_raw_tracepoint_args *context)
{
	select_inherit((void *)context->args[0], (void *)context->args[1]);
	probes_note_fork((void *)context->args[0], (void *)context->args[1]);
	return 0;
}
