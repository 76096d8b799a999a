/* Notes who wakes a thread, and for how long its cgroup is throttled while it could run. */
#pragma once

#include "bpf/programs/clocks.bpf.h"
#include "bpf/programs/task.bpf.h"

/* A run queue is aligned to a cache line, so a clock keeps its address without these bits. */
#define QUEUE_ALIGNMENT_BITS 6

/* A clock keeps throttled time in units of about a microsecond. */
#define THROTTLED_BITS 10

INLINE uint32_t queue_number(uint64_t queue)
{
	return queue >> QUEUE_ALIGNMENT_BITS;
}

/* Call it when a thread becomes runnable. */
INLINE void throttle_mark(struct thread_clock *clock, struct task_struct *typed)
{
	if (!kernel_has_throttling())
		return;
	clock->queue = queue_number(address_as_number(typed->se.cfs_rq));
	clock->throttled = QUEUE_THROTTLED_TIME(READ_TYPED, typed->se.cfs_rq) >> THROTTLED_BITS;
}

/*
 * The length of the throttles that have ended since throttle_mark(). For a thread that has moved,
 * they are those of its cgroup's queue on the first CPU.
 */
INLINE uint64_t throttle_measure(const struct thread_clock *clock, struct task_struct *task)
{
	struct cfs_rq *last, *first;
	int64_t distance;

	if (!kernel_has_throttling())
		return 0;
	last = BPF_CORE_READ(task, se.cfs_rq);
	distance = (int32_t)(clock->queue - queue_number((uint64_t)last));
	first = (void *)last + distance * (1 << QUEUE_ALIGNMENT_BITS);
	if (!clock->queue || (distance && BPF_CORE_READ(first, tg) != BPF_CORE_READ(last, tg)))
		return 0;
	return (uint64_t)((uint32_t)(QUEUE_THROTTLED_TIME(BPF_CORE_READ, first) >> THROTTLED_BITS) -
			  clock->throttled)
	       << THROTTLED_BITS;
}

/* Whether the throttle is still on, so that throttle_measure() lacks it. */
INLINE bool task_is_throttled(struct task_struct *task)
{
	return kernel_has_throttling() && BPF_CORE_READ(task, se.cfs_rq, throttle_count);
}

/* @typed is @self, the current task, or NULL in a kernel that has no such pointer. */
INLINE void waker_note(struct thread_clock *clock, struct task_struct *self,
		       struct task_struct *typed, uint32_t tid, const void *context)
{
	clock->waker_check = tid;
	clock->waker = tid && !current_is_interrupted(self, typed, address_as_number(context)) ?
			       (uint64_t)self :
			       WAKER_INTERRUPT;
}

/* sched_wakeup would not do: it may run on the woken thread's CPU, in an interrupt. */
SEC("tp_btf/sched_waking")
int lsprofd_wakeup(uint64_t *context)
{
	struct task_struct *typed = (void *)context[0], *self;
	struct thread_clock *clock = clock_find(address_as_number(typed));

	if (!clock)
		return 0;
	/* The thread may not have left its CPU yet. If it never does, the next wake-up counts. */
	clock->woken = bpf_ktime_get_ns();
	throttle_mark(clock, typed);
	/* This saves two calls of helpers at each wake-up on the host. */
	if (kernel_has_task_pt_regs()) {
		self = bpf_get_current_task_btf();
		waker_note(clock, (void *)address_as_number(self), self, self->pid, context);
	} else {
		waker_note(clock, (void *)bpf_get_current_task(), NULL, bpf_get_current_pid_tgid(),
			   context);
	}
	return 0;
}

/* A waker may have exited since, and its address may be another task's. */
INLINE void waker_describe(struct wait_record *wait, const struct thread_clock *clock)
{
	struct task_struct *waker = (void *)clock->waker;

	if (clock->waker < WAKERS) {
		wait->waker = clock->waker;
		return;
	}
	wait->waker_tid = task_id((uint64_t)waker);
	bpf_core_read(&wait->waker_name, COMM_SIZE, &waker->comm);
	if ((uint16_t)BPF_CORE_READ(waker, pid) == clock->waker_check)
		wait->waker = BPF_CORE_READ(waker, flags) & PF_KTHREAD ? WAKER_KERNEL_THREAD :
									 WAKER_THREAD;
}
