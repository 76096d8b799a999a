/* The programs: one takes a sample at each timer interrupt, and one follows forks. */
#include "bpf/copy.bpf.h"
#include "bpf/runtimes/sample.bpf.h"
#include "bpf/select.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* When any CPU last sent a stack copy. A lost update costs one wake-up. */
uint64_t last_copy_time;

/* Walks from the published tables, and returns STOP_NEED_TABLE where they do not reach. */
INLINE enum stop walk_published(struct scratch *scratch, const struct process_entry *entry)
{
	struct sample_record *sample = &scratch->sample;
	enum stop stop;

	if (!entry || !entry->generation)
		return STOP_NEED_TABLE;
	sample->generation = entry->generation;
	scratch->regions = entry->regions;
	scratch->first_state = scratch->walk.state;
	stop = walk_stack(scratch->cpu);

	/*
	 * The daemon changes a process's entry before it reuses any page that the entry leads to.
	 * So if the entry is unchanged, all that the walk has read was valid.
	 */
	entry = process_entry_find(sample);
	if (entry && entry->generation == sample->generation)
		return stop;
	scratch->walk.state = scratch->first_state;
	scratch->depth = sample->kernel_depth;
	sample->generation = 0;
	return STOP_NEED_TABLE;
}

INLINE enum stop capture_user_stack(struct bpf_perf_event_data *context, struct task_struct *task,
				    struct scratch *scratch, const struct process_entry *entry)
{
	struct sample_record *sample = &scratch->sample;
	uint32_t flags = BPF_CORE_READ(task, flags), runtime = entry ? entry->runtime : 0;
	uint64_t runtime_base = entry ? entry->runtime_base : 0;
	enum stop stop;

	if (flags & PF_KTHREAD || !sample->pid) {
		sample->flags |= SAMPLE_KERNEL_THREAD;
		return STOP_NO_USER_STACK;
	}
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
		sample->flags |= SAMPLE_IN_EXEC;
		return STOP_NO_USER_STACK;
	}
	/* An exiting thread wakes the one that joins it, which may free or reuse its stack. */
	if (flags & (kernel_worker_flags() | PF_EXITING))
		return STOP_NO_USER_STACK;

	stop = task_load_registers(context, task, scratch, sample->flags & SAMPLE_IN_KERNEL);
	if (stop == STOP_NO_REGISTERS)
		return stop;
	if (stop == STOP_COMPAT) {
		sample->flags |= SAMPLE_COMPAT;
		frame_record(scratch, scratch->walk.state.pc);
		return stop;
	}

	scratch->window_size = 0;
	scratch->first_stack_pointer = scratch->walk.state.registers[ARCH_SP];
	stop = walk_published(scratch, entry);
	/* A process with an interpreter is published with it, once a stack has led into it. */
	if (runtime || stop == STOP_NEED_TABLE)
		runtime_sample(scratch->cpu, runtime, runtime_base);
	if (stop != STOP_NEED_TABLE)
		return stop;
	stop = copy_stack(scratch->cpu);
	if (stop != STOP_NEED_TABLE)
		frame_record(scratch, scratch->walk.state.pc);
	return stop;
}

/* The daemon drains in batches, unless the ring is filling or it has files to open. */
INLINE bool send_sample(struct scratch *scratch)
{
	struct sample_record *sample = &scratch->sample;
	bool wake = ring_used() > config.ring_size / 4;
	uint64_t depth = scratch->depth;

	if (sample->stop == STOP_NEED_TABLE) {
		wake |= sample->header.time - last_copy_time > COPY_WAKE_GAP_NS;
		last_copy_time = sample->header.time;
	}
	sample->user_depth = depth - sample->kernel_depth;
	OPAQUE(depth);
	if (depth > MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		return false;
	return !bpf_ringbuf_output(&ring, sample, sizeof(*sample) + depth * sizeof(uint64_t),
				   wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Always returns 0, so that perf itself records nothing. */
SEC("perf_event")
int lsprofd_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, cpu);
	struct cpu_counters *counts = array_get(&counters, cpu);
	const struct process_entry *entry;
	struct sample_record *sample;
	long size = 0;

	if (!scratch || !counts)
		return 0;
	counts->ticks++;
	if (!bpf_get_current_pid_tgid() && !task_in_softirq(context, task))
		return 0;

	scratch->cpu = cpu;
	sample = &scratch->sample;
	sample->header = (struct record_header){ RECORD_SAMPLE, cpu, bpf_ktime_get_ns() };
	if (!select_task(scratch, task))
		return 0;
	entry = process_entry_find(sample);
	if (entry && process_entry_ignores(entry, sample))
		return 0;

	if (!mode_is_user(context->words[PT_MODE])) {
		sample->flags |= SAMPLE_IN_KERNEL;
		if (config.kernel_stacks)
			size = bpf_get_stack(context, scratch->frames,
					     MAX_KERNEL_FRAMES * sizeof(uint64_t), 0);
	}
	sample->kernel_depth = size > 0 ? (uint64_t)size / sizeof(uint64_t) : 0;
	sample->generation = 0;
	sample->program = 0;
	scratch->depth = sample->kernel_depth;
	scratch->misses = 0;
	sample->stop = capture_user_stack(context, task, scratch, entry);

	counts->lost += !send_sample(scratch);
	counts->samples++;
	counts->frames += sample->user_depth;
	counts->misses += scratch->misses;
	counts->time += bpf_ktime_get_ns() - sample->header.time;
	return 0;
}

/* Loaded only when processes or threads are chosen by id. It runs before the child does. */
SEC("raw_tp/sched_process_fork")
int lsprofd_fork(struct bpf_raw_tracepoint_args *context)
{
	select_inherit((void *)context->args[0], (void *)context->args[1]);
	return 0;
}
