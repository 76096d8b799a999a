/* Lists every thread with what the scheduler knows of it, for lsprofd dump. */
#pragma once

#include "bpf/abi/thread_record.h"
#include "bpf/programs/wall.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___listed {
	uint64_t clock;
	uint64_t clock_task;
};

struct task_struct___listed {
	unsigned long nvcsw;
	unsigned long nivcsw;
	struct {
		uint64_t exec_start;
	} se;
	struct {
		uint64_t last_arrival;
	} sched_info; /* with CONFIG_SCHED_INFO */
};

#pragma clang attribute pop

#define SYSTEM_CALL_FUTEX BY_ARCH(202, 98)

/*
 * The scheduler leaves two traces of when a task last left a CPU. exec_start is by a clock that
 * omits interrupts and stolen time, so it gives too late a time. The last arrival and the length of
 * that run give the right time, but too late a one for a real-time task.
 */
INLINE uint64_t task_idle_length(struct task_struct *task)
{
	struct task_struct *self = (void *)bpf_get_current_task();
	struct task_struct___listed *listed = (void *)task;
	uint64_t left, arrival = 0, now;
	struct rq___listed *queue;

	if (!bpf_core_field_exists(task->se.cfs_rq))
		return 0;
	queue = (void *)BPF_CORE_READ(task, se.cfs_rq, rq);
	left = BPF_CORE_READ(listed, se.exec_start);
	if (!left)
		return 0;
	left += BPF_CORE_READ(queue, clock) - BPF_CORE_READ(queue, clock_task);
	if (bpf_core_field_exists(listed->sched_info))
		arrival = BPF_CORE_READ(listed, sched_info.last_arrival);
	if (arrival && arrival + task_run_length(task) < left)
		left = arrival + task_run_length(task);
	/* An idle CPU's clock stands still, but this CPU's is at most a tick old. */
	now = BPF_CORE_READ(self, se.cfs_rq, rq, clock);
	return now > left ? now - left : 1;
}

INLINE void own_id_read(struct thread_record *thread, struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *id = (void *)pid + bpf_core_field_offset(pid->numbers) +
			  (uint64_t)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

	thread->own_tid = BPF_CORE_READ(id, nr);
	thread->pid_namespace = BPF_CORE_READ(id, ns, ns.inum);
}

INLINE void futex_call_read(struct futex_call *call, uint64_t *words, const void *registers)
{
	if (bpf_probe_read_kernel(words, PT_WORDS * sizeof(*words), registers) ||
	    !registers_are_user(words) || registers_are_compat(words) ||
	    (int32_t)words[PT_SYSTEM_CALL] != SYSTEM_CALL_FUTEX)
		return;
	call->address = words[PT_FIRST_ARGUMENT];
	call->operation = words[PT_SECOND_ARGUMENT];
	call->value = words[PT_THIRD_ARGUMENT];
	call->stack_pointer = words[PT_SP];
}

/* A sample with no frames follows the record of each thread that may be selected. */
SEC("iter/task")
int lsprofd_threads(struct bpf_iter__task *context)
{
	struct task_struct *typed = context->task, *task;
	uint32_t slot = 2 * config.cpus;
	struct scratch *scratch = array_get(&scratches, slot);
	struct task_struct___listed *listed;
	struct thread_record thread = {};

	if (!typed || !scratch || typed->exit_state)
		return 0;
	task = (void *)address_as_number(typed);
	listed = (void *)task;
	thread.tid = task_id((uint64_t)task);
	if (!thread.tid)
		return 0;
	thread.time = scratch->sample.header.time = bpf_ktime_get_ns();
	thread.has_sample = sample_begin(scratch, slot, task);
	thread.pid = scratch->sample.pid;
	own_id_read(&thread, task);
	if (task_classify(task, &scratch->sample))
		thread.thread_pointer = task_thread_pointer(task);
	thread.switches = BPF_CORE_READ(listed, nvcsw) + BPF_CORE_READ(listed, nivcsw);
	if (thread.has_sample && !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu)) {
		thread.state = task_state(typed);
		thread.idle_length = task_idle_length(task);
		futex_call_read(&thread.futex, scratch->pt_regs, task_saved_registers(task, typed));
	}
	bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
	if (thread.has_sample)
		bpf_seq_write(context->meta->seq, &scratch->sample, sizeof(scratch->sample));
	return 0;
}
