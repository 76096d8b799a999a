/*
 * The programs of wall time. Each switch only updates two threads' clocks. A wait is sampled as it
 * ends, when its length is known and the thread's stack is still that of the wait.
 */
#pragma once

#include "bpf/programs/capture.bpf.h"
#include "bpf/programs/clocks.bpf.h"
#include "bpf/programs/throttle.bpf.h"
#include "bpf/programs/wait_reason.bpf.h"
#include "bpf/programs/wakeup.bpf.h"

/* However low the rate, a CPU may sample this many waits in an epoch. */
#define LEAST_EPOCH_SAMPLES 3

/* In nanoseconds. The scheduler's clock drifts by 2 microseconds in that time, at worst. */
#define MAX_SYNC_AGE 4000000

/* Countdowns have this many bits below a nanosecond, so that thinning rounds nothing away. */
#define COUNTDOWN_BITS 8

/* Output to a CPU's perf event makes that CPU send itself an IPI. Nobody reads the output. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(uint32_t));
} ipis SEC(".maps");

/* An idle CPU takes at most this long to start a thread, which is no wait in a run queue. */
#define MAX_IDLE_EXIT 200000

INLINE uint64_t period_part(uint32_t fraction)
{
	return (uint64_t)fraction * config.period >> (32 - COUNTDOWN_BITS);
}

/* A point is picked at random in each period of a thread's short waits. */
INLINE void countdown_extend(struct thread_clock *clock)
{
	uint64_t rest_of_period = (config.period << COUNTDOWN_BITS) - period_part(clock->point);

	clock->point = bpf_get_prandom_u32();
	clock->countdown += (int64_t)(rest_of_period + period_part(clock->point));
}

INLINE void clock_create(uint64_t task, uint64_t now, enum thread_state state, uint64_t flags)
{
	struct thread_clock clock = { .since = now,
				      .point = bpf_get_prandom_u32(),
				      .state = state };

	clock.countdown = (int64_t)period_part(clock.point);
	if (map_is_full(bpf_map_update_elem(&clocks, &task, &clock, flags)))
		variables.clocks_refused++;
}

/*
 * A wait of a period or more stands for itself. A shorter one is sampled, with a period's weight.
 */
INLINE uint64_t wait_weigh(struct thread_clock *clock, uint64_t length, uint32_t thinning)
{
	uint64_t period = config.period << thinning, weight = 0;

	if (length >= period)
		return length;
	clock->countdown -= (int64_t)(length << COUNTDOWN_BITS >> thinning);
	for (uint32_t i = 0; i < 2 && clock->countdown < 0; i++) {
		countdown_extend(clock);
		weight += period;
	}
	return weight;
}

/* While a CPU takes too many samples its period doubles, and it halves again when they are few. */
INLINE void rate_limit_update(struct rate_limit *rate_limit, uint64_t now)
{
	uint64_t epoch = now >> EPOCH_BITS, limit = (uint64_t)config.wait_rate << EPOCH_BITS >> 30;

	limit = limit >> variables.thinning | LEAST_EPOCH_SAMPLES;
	if (rate_limit->samples > limit) {
		rate_limit->thinning += rate_limit->thinning < MAX_THINNING;
		rate_limit->samples = limit / 2;
	}
	if (epoch == rate_limit->epoch)
		return;
	if (rate_limit->samples < limit / 3 || epoch - rate_limit->epoch > 1)
		rate_limit->thinning -= epoch - rate_limit->epoch < rate_limit->thinning ?
						epoch - rate_limit->epoch :
						rate_limit->thinning;
	rate_limit->epoch = epoch;
	rate_limit->samples = 0;
}

INLINE uint32_t wait_thinning(const struct rate_limit *rate_limit)
{
	uint32_t for_cpu_limit = variables.thinning;

	return (rate_limit->thinning > for_cpu_limit ? rate_limit->thinning : for_cpu_limit) %
	       (MAX_THINNING + 1);
}

/* A wake-up that took up to @latency counts as part of the sleep. */
INLINE void wait_describe(struct wait_record *wait, const struct thread_clock *clock,
			  struct task_struct *task, uint64_t now, uint64_t latency)
{
	bool is_woken = clock->state != THREAD_QUEUED && clock->woken;
	/* After a missed switch-out, only a wake-up shows that the thread has slept. */
	bool was_preempted =
		clock->state == THREAD_QUEUED || (clock->state == THREAD_RUNNING && !clock->woken);
	uint64_t throttled;

	*wait = (struct wait_record){ .length = now - clock->since };
	if (was_preempted || (is_woken && clock->woken <= clock->since))
		wait->queued = wait->length;
	else if (is_woken && now > clock->woken + latency)
		wait->queued = now - clock->woken;
	if (is_woken)
		waker_describe(wait, clock);
	throttled = wait->queued ? throttle_measure(clock, task) : 0;
	wait->throttled = throttled < wait->queued ? throttled : wait->queued;
}

/*
 * For a thread that runs while its clock says that it waits, since the kernel has skipped the hook
 * of its switch. The scheduler knows how long it has run. The rest was a wait, whose stack is gone.
 */
GLOBAL int missed_switch_account(uint32_t slot, uint64_t key, uint64_t now)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct task_struct *task = (void *)key;
	struct thread_clock *clock;
	uint64_t switched_in;

	if (!config.is_wall || !scratch)
		return 0;
	clock = clock_find(key);
	if (!clock)
		return 0;
	switched_in = now - task_run_length(task);
	if (switched_in > now || switched_in < clock->since)
		switched_in = clock->since;
	wait_describe(&scratch->sample.wait, clock, task, switched_in, MAX_IDLE_EXIT);
	scratch->sample.weight = wait_weigh(clock, switched_in - clock->since, 0);
	clock->state = THREAD_RUNNING;
	clock->since = switched_in;
	clock->woken = 0;

	scratch->sample.header.time = bpf_ktime_get_ns();
	scratch->sample.stop = STOP_MOVED_ON;
	if (scratch->sample.weight && sample_begin(scratch, slot, task)) {
		task_classify(task, &scratch->sample);
		sample_send(scratch);
	}
	scratch->sample.wait.length = scratch->sample.wait.queued = 0;
	return 0;
}

/*
 * The time that a thread has run since its last timer sample. What it runs after its final sample
 * is never counted; a whole period for its first sample makes up for that on average.
 */
INLINE uint64_t busy_time_take(uint32_t slot, uint64_t task, uint64_t now, uint64_t period)
{
	struct thread_clock *clock = clock_find(task);
	uint64_t busy;

	if (!clock) {
		clock_create(task, now, THREAD_RUNNING, BPF_NOEXIST);
		return period;
	}
	if (clock->state != THREAD_RUNNING)
		missed_switch_account(slot, task, now);
	now = now > clock->since ? now : clock->since;
	busy = clock->was_sampled ? clock->busy + now - clock->since : period;
	clock->since = now;
	clock->busy = 0;
	clock->was_sampled = true;
	return busy;
}

/* Captures the kernel stack and the user registers of a task that is not the current one. */
INLINE void waiter_capture(struct scratch *scratch, struct task_struct *task,
			   struct task_struct *typed, bool is_blocked)
{
	scratch->sample.flags |= SAMPLE_IN_KERNEL;
	if (config.kernel_stacks)
		sample_note_kernel_stack(
			scratch, bpf_get_task_stack(typed, scratch->frames, KERNEL_STACK_SIZE, 0));
	scratch->sample.stop = user_stack_find(NULL, task, typed, scratch);
	if (scratch->sample.wait.queued < scratch->sample.wait.length)
		wait_reason_find(scratch, task, typed, is_blocked, scratch->sample.stop);
}

/* Sends the pending sample of a thread that moved on before its stack was read. */
GLOBAL int waiter_send_truncated(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch)
		return 0;
	scratch->waiter = 0;
	frame_record(scratch, scratch->walk.state.pc);
	scratch->sample.stop = STOP_MOVED_ON;
	return sample_send(scratch);
}

/*
 * The time of a switch, as the scheduler has it. That costs a few loads, and makes a run as long as
 * the kernel says: it moves CPU time to the next thread at the wake-up that causes a switch.
 */
INLINE uint64_t switch_time(struct clock_sync *sync, struct task_struct *next)
{
	uint64_t now = task_queue_clock(next);

	if (now - sync->queue_clock > MAX_SYNC_AGE)
		*sync = (struct clock_sync){ now, bpf_ktime_get_ns() };
	return sync->time + now - sync->queue_clock;
}

/* Kernel threads that have nothing to do are uninterruptible too, but add no load. */
INLINE enum thread_state waiting_state(uint32_t state)
{
	if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
		return THREAD_BLOCKED;
	return state ? THREAD_ASLEEP : THREAD_QUEUED;
}

INLINE void thread_switch_out(uint32_t slot, struct task_struct *task, bool is_preempted,
			      uint64_t now)
{
	uint32_t state = is_preempted ? TASK_RUNNING : task_state(task);
	uint64_t key = address_as_number(task);
	struct thread_clock *clock;

	if (state & TASK_DEAD) {
		clock_remove(key);
		return;
	}
	clock = clock_find(key);
	if (!clock) {
		clock_create(key, now, waiting_state(state), BPF_ANY);
		return;
	}
	if (clock->state != THREAD_RUNNING)
		missed_switch_account(slot, key, now);
	if (now > clock->since) {
		clock->busy += now - clock->since;
		clock->since = now;
	}
	clock->state = waiting_state(state);
	if (!state)
		throttle_mark(clock, task);
}

/*
 * This runs as the outgoing task, so it cannot read the incoming task's memory. It raises a
 * self-IPI instead, and lsprofd_waiter() walks the stack as soon as the incoming task enables
 * interrupts.
 */
SEC("tp_btf/sched_switch")
int lsprofd_switch(uint64_t *context)
{
	struct task_struct *prev = (void *)context[1], *next = (void *)context[2], *task;
	uint32_t slot = config.cpus + bpf_get_smp_processor_id(), nothing = 0;
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t key = address_as_number(next), now, weight;
	struct thread_clock *clock;
	bool is_blocked;

	if (!scratch)
		return 0;
	if (scratch->waiter)
		waiter_send_truncated(slot);
	now = switch_time(&scratch->sync, next);
	if (prev->pid)
		thread_switch_out(slot, prev, (uint8_t)context[0], now);
	if (!next->pid)
		return 0;
	clock = clock_find(key);
	if (!clock) {
		clock_create(key, now, THREAD_RUNNING, BPF_ANY);
		return 0;
	}
	rate_limit_update(&scratch->rate_limit, now);
	now = now > clock->since ? now : clock->since;
	/* After a missed switch-out, the clock dates from the last timer sample or switch-in. */
	weight = wait_weigh(clock, now - clock->since, wait_thinning(&scratch->rate_limit));
	task = (void *)key;
	if (weight)
		wait_describe(&scratch->sample.wait, clock, task, now,
			      prev->pid ? 0 : MAX_IDLE_EXIT);
	is_blocked = clock->state == THREAD_BLOCKED;
	clock->state = THREAD_RUNNING;
	clock->since = now;
	clock->woken = 0;
	clock_slot(key, clock);
	if (!weight)
		return 0;

	scratch->sample.header.time = bpf_ktime_get_ns();
	scratch->sample.weight = weight;
	if (!sample_begin(scratch, slot, task) || !throttle_admits(slot))
		return 0;
	scratch->rate_limit.samples++;
	waiter_capture(scratch, task, next, is_blocked);
	if (scratch->sample.stop) {
		sample_send(scratch);
		return 0;
	}
	scratch->waiter = key;
	bpf_perf_event_output(context, &ipis, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing));
	return 0;
}

SEC("raw_tp/" ARCH_IPI_TRACEPOINT)
int lsprofd_waiter(void)
{
	uint32_t slot = config.cpus + bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, slot);
	struct task_struct *task = (void *)bpf_get_current_task();

	if (!scratch || !scratch->waiter)
		return 0;
	if (scratch->waiter != (uint64_t)task || !task_is_at(task, scratch))
		return waiter_send_truncated(slot);
	scratch->waiter = 0;
	scratch->sample.stop = user_stack_walk(scratch);
	throttle_account(slot);
	sample_send(scratch);
	return 0;
}

SEC("raw_tp/sched_wakeup_new")
int lsprofd_birth(struct bpf_raw_tracepoint_args *context)
{
	/* In case the exit of the last task at this address was missed. */
	clock_remove(context->args[0]);
	clock_create(context->args[0], bpf_ktime_get_ns(), THREAD_QUEUED, BPF_ANY);
	return 0;
}

/* Lists the threads that are in a long wait, and starts the clocks of those that have none. */
SEC("iter/task")
int lsprofd_sleepers(struct bpf_iter__task *context)
{
	struct task_struct *typed = context->task, *task;
	uint32_t slot = 2 * config.cpus;
	struct scratch *scratch = array_get(&scratches, slot);
	struct sleeper_record *sleeper;
	struct wait_record *wait;
	struct thread_clock *clock;
	uint64_t key, depth;
	enum thread_state state;

	if (!typed || !scratch || typed->exit_state)
		return 0;
	key = address_as_number(typed);
	task = (void *)key;
	variables.sleepers_listed_at = bpf_ktime_get_ns();
	state = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) ? THREAD_RUNNING :
							      waiting_state(task_state(typed));
	if (!clock_find(key))
		clock_create(key, bpf_ktime_get_ns(), state, BPF_NOEXIST);
	clock = clock_find(key);
	if (!clock)
		return 0;
	/* A missed switch-out. If the task has just come back, missed_switch_account() follows. */
	if (state >= THREAD_ASLEEP && clock->state == THREAD_RUNNING)
		clock->state = state;
	scratch->since = clock->since;
	scratch->sample.header.time = bpf_ktime_get_ns();
	if (clock->state == THREAD_RUNNING ||
	    scratch->sample.header.time < scratch->since + variables.shortest_sleep ||
	    !sample_begin(scratch, slot, task))
		return 0;
	wait = &scratch->sample.wait;
	*wait = (struct wait_record){ .length = scratch->sample.header.time - scratch->since };
	if (state < THREAD_ASLEEP)
		wait_describe(wait, clock, task, scratch->sample.header.time, 0);
	if (task_is_throttled(task))
		wait->throttled = wait->queued;
	scratch->sample.weight = wait->length;
	waiter_capture(scratch, task, typed, clock->state == THREAD_BLOCKED);
	/* The daemon walks a sleeper's stack, and only by rules. */
	if (scratch->sample.flags & SAMPLE_COMPAT) {
		frame_record(scratch, scratch->walk.state.pc);
		scratch->sample.stop = STOP_COMPAT;
	}

	sleeper = &scratch->sleeper;
	sleeper->task = key;
	sleeper->since = scratch->since;
	sleeper->state = scratch->walk.state;
	stack_place_find(&sleeper->place, scratch, task);
	depth = scratch->depth;
	scratch->sample.user_depth = depth - scratch->sample.kernel_depth;
	OPAQUE(depth);
	if (depth > MAX_KERNEL_FRAMES + 1)
		return 0;
	bpf_seq_write(context->meta->seq, sleeper, sizeof(*sleeper));
	bpf_seq_write(context->meta->seq, &scratch->sample,
		      sizeof(scratch->sample) + depth * sizeof(uint64_t));
	return 0;
}
