#include "daemon/window/add_wall.h"

#include "base/alloc.h"
#include "daemon/window/locations.h"
#include "proto/profile/waits.h"

/* The spans by which holders are found take up to this part of a window. */
#define SPANS_DIVISOR 16

#define TIMER_NAME "[timer interrupt]"

static void span_note(struct window *window, struct entry entry, uint64_t length, uint64_t end,
		      uint32_t sample)
{
	if (entry.keeping == KEEPS_THREAD_LABELS)
		holders_note(&window->holders, entry.finished->sample->record.tid,
			     end - MIN(end, length), end, sample,
			     window->settings->memory_limit / SPANS_DIVISOR);
}

/* On a timeline, a wait has a moment for each period. Returns the number of the sample. */
static uint32_t idle_add(struct window *window, struct entry entry, const struct activity *activity,
			 int64_t length, uint64_t end)
{
	uint64_t time = MAX(end - MIN(end, (uint64_t)length), window->started);
	uint32_t number = entry_add(window, entry_labels(window, entry, true, activity),
				    (int64_t[]){ length, 0, length }, 0);

	for (int64_t part; length && window_keeps_moment(window); length -= part, time += part) {
		part = MIN(length, (int64_t)window->settings->period);
		profile_add_moment(window->profile, number, time, 0, (int64_t[]){ part, 0, part });
	}
	return number;
}

/* On a timeline, it has a moment for each tick that it stands for. */
static void busy_add(struct window *window, struct entry entry)
{
	const struct sample_record *record = &entry.finished->sample->record;
	static const struct activity running = { .state = "running" };
	uint64_t ticks = 1 + record->more_ticks, moment = record->header.time;
	int64_t time = (int64_t)record->weight, part = (int64_t)(record->weight / ticks);
	uint32_t number = entry_add(window, entry_labels(window, entry, true, &running),
				    (int64_t[]){ time, time, 0 }, 0);

	*u64_vector_at(&window->ticks, number) += ticks;
	span_note(window, entry, 0, moment, number);
	for (; ticks && window_keeps_moment(window); ticks--) {
		profile_add_moment(window->profile, number, moment, 0,
				   (int64_t[]){ part, part, 0 });
		moment = MAX(moment - window->settings->period, window->started);
	}
}

/* A kernel thread's name ends in the CPU or the device that it serves, as in kworker/3:1. */
static const char *waker_name(const struct wait_record *wait, union comm *name)
{
	static const char *const interrupts[WAKERS] = { [WAKER_INTERRUPT] = "[interrupt]",
							[WAKER_TIMER] = TIMER_NAME,
							[WAKER_DISK] = "[disk interrupt]",
							[WAKER_NETWORK] = "[network interrupt]" };

	*name = wait->waker_name;
	name->text[COMM_SIZE - 1] = 0;
	if (wait->waker == WAKER_KERNEL_THREAD)
		name->text[strcspn(name->text, "/")] = 0;
	if (wait->waker == WAKER_THREAD || wait->waker == WAKER_KERNEL_THREAD)
		return name->text;
	return wait->waker < WAKERS ? interrupts[wait->waker] : NULL;
}

static struct sleep sleep_of(const struct sample *sample)
{
	const struct sample_record *record = &sample->record;
	uint64_t start = record->header.time - MIN(record->header.time, record->wait.length);

	return (struct sleep){ .start = start,
			       .end = start + record->wait.length - record->wait.queued,
			       .weight = sample->asleep };
}

static void timeout_note(struct window *window, const struct sample *sample, uint32_t number)
{
	struct timeouts *timeouts = holders_timeouts(&window->holders, &sample->record);

	if (!timeouts->sleep.weight || timeouts->sample != number)
		timeouts->sleep = (struct sleep){ .start = sleep_of(sample).start };
	timeouts->sleep.end = sample->record.header.time;
	timeouts->sleep.weight += sample->asleep;
	timeouts->sample = number;
}

/* A long wait on a futex is shared out among what its holder did meanwhile. */
static void held_add(struct window *window, struct entry entry, struct activity activity,
		     struct sleep sleep)
{
	size_t count = MIN(1 + sleep.weight / 2 / window->settings->period, MAX_HOLDER_PICKS);
	uint64_t step = (sleep.end - sleep.start) / count;
	uint32_t picks[MAX_HOLDER_PICKS];
	int64_t left = sleep.weight;

	holders_pick(&window->holders, &entry.finished->sample->record, sleep, picks, count);
	for (size_t i = 0, next = 1; i < count; i = next++) {
		uint32_t number;
		int64_t part;

		while (next < count && picks[next] == picks[i])
			next++;
		part = next < count ? sleep.weight / (int64_t)count * (int64_t)(next - i) : left;
		left -= part;
		activity.holder = picks[i];
		number = idle_add(window, entry, &activity, part,
				  sleep.end - MIN(sleep.end, (uint64_t)left));
		span_note(window, entry, step * (next - i), sleep.end - step * (count - next),
			  number);
	}
}

/* Timeouts of the same thread and stack that led up to this sleep were for the same holder. */
static void timeouts_move(struct window *window, struct entry entry, struct activity activity)
{
	struct timeouts *kept = holders_timeouts(&window->holders, &entry.finished->sample->record);
	struct timeouts before = *kept;
	int64_t weight = before.sleep.weight;
	uint32_t labels;

	*kept = (struct timeouts){};
	if (!weight || window->settings->keeps_moments)
		return;
	activity.woken_by = TIMER_NAME;
	labels = entry_labels(window, entry, true, &activity);
	if (entry_add(window, labels, (int64_t[KIND_MAX_TYPES]){}, 0) != before.sample)
		return;
	entry_add(window, labels, (int64_t[]){ -weight, 0, -weight }, 0);
	held_add(window, entry, activity, before.sleep);
}

static void sleep_add(struct window *window, struct entry entry)
{
	const struct sample *sample = entry.finished->sample;
	const struct wait_record *wait = &sample->record.wait;
	bool may_have_holder = wait->object && entry.keeping == KEEPS_THREAD_LABELS;
	uint64_t end = sample->record.header.time - wait->queued;
	union comm name;
	struct activity activity = { .state = "sleeping",
				     .wait = wait_name(wait->reason),
				     .woken_by = waker_name(wait, &name) };
	uint32_t number;

	if (may_have_holder && wait->waker == WAKER_THREAD && wait->waker_tid) {
		timeouts_move(window, entry, activity);
		held_add(window, entry, activity, sleep_of(sample));
		return;
	}
	number = idle_add(window, entry, &activity, sample->asleep, end);
	span_note(window, entry, wait->length - wait->queued, end, number);
	if (may_have_holder && wait->waker == WAKER_TIMER)
		timeout_note(window, sample, number);
}

/* @length is the true time, and @weight the share of the sample's. */
static void queue_add(struct window *window, struct entry entry, enum wait_reason reason,
		      int64_t weight, uint64_t length, uint64_t end)
{
	const struct activity activity = { .state = "runnable", .wait = wait_name(reason) };

	if (weight)
		span_note(window, entry, length, end,
			  idle_add(window, entry, &activity, weight, end));
}

void window_add_wall(struct window *window, struct entry entry)
{
	const struct sample *sample = entry.finished->sample;
	const struct wait_record *wait = &sample->record.wait;
	uint64_t time = sample->record.header.time, in_queue = wait->queued - wait->throttled;

	if (!wait->length)
		busy_add(window, entry);
	if (sample->asleep)
		sleep_add(window, entry);
	if (!sample->queued)
		return;
	vector_push(&window->stack, 0);
	memmove(window->stack.items + 1, window->stack.items,
		(window->stack.count - 1) * sizeof(uint32_t));
	window->stack.items[0] = location_of_marker(window, MARKER_QUEUED);
	queue_add(window, entry, WAIT_THROTTLED, sample->throttled, wait->throttled,
		  time - in_queue);
	queue_add(window, entry, WAIT_CPU, sample->queued - sample->throttled, in_queue, time);
}
