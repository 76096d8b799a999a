#include "daemon/window/add.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/window/locations.h"
#include "proto/profile/waits.h"

#define MAX_SAMPLE_LABELS (MAX_SERIES_LABELS + MAX_CONTEXT_LABELS + 16)

/* The spans by which holders are found take up to this part of a window. */
#define SPANS_DIVISOR 16

/*
 * A program can claim allocations of any size. These limits keep room in the sums for other
 * programs, and for a day of windows.
 */
#define MODEST_CLAIM (4 * GIB)
#define MAX_CLAIMED_IMMODESTLY (1UL << 48)
#define MAX_CLAIMED (1UL << 60)

struct label_list {
	struct profile_label items[MAX_SAMPLE_LABELS];
	size_t count;
};

static struct woven_frame user_frame(const struct finished_sample *finished, size_t index)
{
	return finished->woven ? finished->woven->items[index] :
				 (struct woven_frame){ .index = index };
}

/* The main mapping is that of the executable whose code is the root of most stacks. */
static void main_vote(struct window *window, const struct finished_sample *finished,
		      size_t user_depth, size_t shown)
{
	for (size_t i = 0; i < shown && finished->executable; i++) {
		struct woven_frame frame = user_frame(finished, user_depth - 1 - i);
		const struct mapping *mapping =
			frame.is_interpreted ? NULL : finished->mappings[frame.index];
		uint32_t location = window->stack.items[window->stack.count - 1 - i];
		uint32_t number = window->profile->locations.items[location].mapping;

		if (number != PROFILE_NONE && mapping && mapping->source &&
		    text_equal(mapping->source->path, finished->executable)) {
			++*u64_vector_at(&window->main_votes, number);
			return;
		}
		if (i == 4)
			return;
	}
}

/* An allocation's leaf is the caller of malloc, so the library's or the probe's frames go. */
static size_t own_frames_count(const struct window *window, const struct finished_sample *finished,
			       size_t user_depth)
{
	size_t count = 0;

	if (finished->sample->record.flags & SAMPLE_PROBED)
		return user_depth > 1 && !user_frame(finished, 0).is_interpreted;
	for (; window->settings->kind == KIND_HEAP && count < user_depth; count++) {
		struct woven_frame frame = user_frame(finished, count);

		if (frame.is_interpreted ||
		    finished->mappings[frame.index] != finished->mappings[0])
			break;
	}
	return count < user_depth ? count : 0;
}

static void stack_make(struct window *window, const struct finished_sample *finished)
{
	const struct sample *sample = finished->sample;
	size_t kernel_depth = sample->record.kernel_depth;
	size_t user_depth =
		finished->woven ? finished->woven->count : sample->frames.count - kernel_depth;
	size_t skipped = own_frames_count(window, finished, user_depth);

	locations_prefetch(window, finished);
	if (window->settings->kernel_is_hidden && sample->record.flags & SAMPLE_IN_KERNEL)
		vector_push(&window->stack, location_of_marker(window, MARKER_KERNEL));
	for (size_t i = 0; i < kernel_depth; i++)
		vector_push(&window->stack,
			    location_in_kernel(window, sample_kernel_address(sample, i),
					       sample->record.header.time));
	for (size_t i = skipped; i < user_depth; i++) {
		struct woven_frame frame = user_frame(finished, i);
		uint32_t location =
			frame.is_gap ? location_of_marker(window, MARKER_INTERPRETED_GAP) :
			frame.is_interpreted ?
				       location_in_runtime(window, finished, frame) :
				       location_in_process(
					       window, finished, finished->mappings[frame.index],
					       sample->frames.items[kernel_depth + frame.index]);

		vector_push(&window->stack, location);
	}
	main_vote(window, finished, user_depth, user_depth - skipped);
}

/* The first label with a key wins, so the user's go first. */
static void label_add(struct profile *profile, struct label_list *list, const char *key,
		      const char *text, int64_t number)
{
	struct profile_label label;

	if (!(text && *text) && !number)
		return;
	label.key = profile_add_string(profile, key);
	label.text = text ? profile_add_string(profile, text) : 0;
	label.number = number;
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].key == label.key)
			return;
	if (list->count < MAX_SAMPLE_LABELS)
		list->items[list->count++] = label;
}

static void labels_begin(struct window *window, struct label_list *list,
			 const struct label_vector *labels)
{
	list->count = 0;
	vector_foreach(label, labels)
		label_add(window->profile, list, label->key, label->value, 0);
}

/* What a sample keeps. As memory runs out, it loses these in turn. */
enum keeping {
	KEEPS_NOTHING,
	KEEPS_NAMES,
	KEEPS_STACK,
	KEEPS_IDS,
	KEEPS_THREAD_LABELS,
};

/* A sample that is being added. Its locations are in window->stack. */
struct entry {
	const struct finished_sample *finished;
	enum keeping keeping;
};

static enum keeping keeping_choose(const struct window *window)
{
	size_t memory = window_memory(window), limit = window->settings->memory_limit;

	return memory < limit / 16 * 11 ? KEEPS_THREAD_LABELS :
	       memory < limit / 4 * 3	? KEEPS_IDS :
	       memory < limit		? KEEPS_STACK :
	       memory <= limit / 8 * 9	? KEEPS_NAMES :
					  KEEPS_NOTHING;
}

/* What a thread of a wall profile does. All but the state may be absent. */
struct activity {
	const char *state;
	const char *wait;
	const char *woken_by;
	uint32_t holder; /* see wait_labels.h */
};

static void activity_add(struct profile *profile, struct label_list *list,
			 const struct activity *activity, enum keeping keeping)
{
	if (!activity)
		return;
	label_add(profile, list, THREAD_STATE_KEY, activity->state, 0);
	label_add(profile, list, WAIT_KEY, activity->wait, 0);
	if (keeping < KEEPS_THREAD_LABELS)
		return;
	label_add(profile, list, WOKEN_BY_KEY, activity->woken_by, 0);
	label_add(profile, list, HOLDER_KEY, NULL, activity->holder);
}

static bool is_of_activity(const char *key)
{
	return text_equal(key, WAIT_KEY) || text_equal(key, WOKEN_BY_KEY) ||
	       text_equal(key, HOLDER_KEY);
}

/* For samples of no known process. */
static uint32_t other_labels_make(struct window *window, const char *name,
				  const struct activity *activity)
{
	struct label_list list;

	labels_begin(window, &list, window->settings->other_labels);
	label_add(window->profile, &list, "comm", name, 0);
	label_add(window->profile, &list, "thread_name", name, 0);
	activity_add(window->profile, &list, activity, KEEPS_NOTHING);
	return profile_add_labels(window->profile, list.items, list.count);
}

/* @activity may be NULL. */
static uint32_t labels_make(struct window *window, struct entry entry, bool of_thread,
			    const struct activity *activity)
{
	const struct sample_record *record = &entry.finished->sample->record;
	bool with_ids = entry.keeping >= KEEPS_IDS;
	struct profile *profile = window->profile;
	struct label_list list;

	if (entry.keeping == KEEPS_NOTHING)
		return other_labels_make(window, "[other]", activity);
	labels_begin(window, &list, entry.finished->labels);
	label_add(profile, &list, "pid", NULL, with_ids ? record->pid : 0);
	label_add(profile, &list, "tid", NULL, with_ids && of_thread ? record->tid : 0);
	label_add(profile, &list, "comm", record->comm.text, 0);
	label_add(profile, &list, "thread_name", of_thread ? record->thread_name.text : NULL, 0);
	label_add(profile, &list, "compat", record->flags & SAMPLE_COMPAT ? "true" : NULL, 0);
	activity_add(profile, &list, activity, entry.keeping);
	if (of_thread && entry.keeping == KEEPS_THREAD_LABELS)
		vector_foreach(label, &entry.finished->thread_labels->labels)
			if (!activity || !is_of_activity(label->key))
				label_add(profile, &list, label->key, label->value, 0);
	return profile_add_labels(profile, list.items, list.count);
}

static bool keeps_moment(const struct window *window)
{
	const struct window_settings *settings = window->settings;

	return settings->keeps_moments && window_memory(window) < settings->memory_limit / 3 * 2;
}

/* Until the window closes, moments are by CLOCK_MONOTONIC. A @time of 0 gives none. */
static uint32_t sample_add(struct window *window, uint32_t labels, const int64_t *values,
			   uint64_t time)
{
	uint32_t number = profile_add_sample(window->profile, labels, window->stack.items,
					     window->stack.count, values);

	if (time && keeps_moment(window))
		profile_add_moment(window->profile, number, time, 0, values);
	return number;
}

static void cpu_add(struct window *window, struct entry entry)
{
	const struct sample_record *record = &entry.finished->sample->record;
	int64_t time = (int64_t)record->weight,
		system = record->flags & SAMPLE_IN_KERNEL ? time : 0;

	sample_add(window, labels_make(window, entry, true, NULL),
		   (int64_t[]){ 1 + (int64_t)record->more_ticks, time, time - system, system },
		   record->header.time);
}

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
	uint32_t number = sample_add(window, labels_make(window, entry, true, activity),
				     (int64_t[]){ length, 0, length }, 0);

	for (int64_t part; length && keeps_moment(window); length -= part, time += part) {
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
	uint32_t number = sample_add(window, labels_make(window, entry, true, &running),
				     (int64_t[]){ time, time, 0 }, 0);

	*u64_vector_at(&window->ticks, number) += ticks;
	span_note(window, entry, 0, moment, number);
	for (; ticks && keeps_moment(window); ticks--) {
		profile_add_moment(window->profile, number, moment, 0,
				   (int64_t[]){ part, part, 0 });
		moment = MAX(moment - window->settings->period, window->started);
	}
}

/* A kernel thread's name ends in the CPU or the device that it serves, as in kworker/3:1. */
static const char *waker_name(const struct wait_record *wait, union comm *name)
{
	static const char *const interrupts[WAKERS] = { [WAKER_INTERRUPT] = "[interrupt]",
							[WAKER_TIMER] = "[timer interrupt]",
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

/* A long wait on a futex is shared out among what its holder did meanwhile. */
static void sleep_add(struct window *window, struct entry entry)
{
	const struct sample *sample = entry.finished->sample;
	const struct wait_record *wait = &sample->record.wait;
	uint64_t end = sample->record.header.time - wait->queued;
	uint32_t picks[MAX_HOLDER_PICKS] = {}, number = 0;
	int64_t left = sample->asleep;
	union comm name;
	struct activity activity = { .state = "sleeping",
				     .wait = wait_name(wait->reason),
				     .woken_by = waker_name(wait, &name) };
	size_t count = 1;

	if (wait->object && wait->waker == WAKER_THREAD && wait->waker_tid &&
	    entry.keeping == KEEPS_THREAD_LABELS) {
		count = MIN(1 + left / 2 / window->settings->period, MAX_HOLDER_PICKS);
		holders_pick(&window->holders, &sample->record, picks, count);
	}
	for (size_t i = 0, next = 1; i < count; i = next++) {
		int64_t part;

		while (next < count && picks[next] == picks[i])
			next++;
		part = next < count ? sample->asleep / (int64_t)count * (int64_t)(next - i) : left;
		left -= part;
		activity.holder = picks[i];
		number = idle_add(window, entry, &activity, part, end - MIN(end, (uint64_t)left));
	}
	span_note(window, entry, wait->length - wait->queued, end, number);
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

static void wall_add(struct window *window, struct entry entry)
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

bool window_admits(struct window *window, struct heap_amount amount)
{
	uint64_t claim = (uint64_t)MAX(amount.bytes, 0) + (uint64_t)MAX(amount.objects, 0);
	uint64_t room = claim <= MODEST_CLAIM ? MAX_CLAIMED : MAX_CLAIMED_IMMODESTLY;
	bool fits = claim <= room - MIN(room, window->claimed);

	window->claimed += fits ? claim : 0;
	window->settings->counters->allocations_refused += !fits;
	return fits;
}

static void stack_mark(struct window *window, unsigned int marker)
{
	window->stack.count = 0;
	vector_push(&window->stack, location_of_marker(window, marker));
}

static void heap_add(struct window *window, struct entry entry)
{
	const struct sample_record *record = &entry.finished->sample->record;
	struct heap_amount amount = { (int64_t)record->weight,
				      (int64_t)record->allocation.objects };
	struct live_allocation allocation = { .key = record->allocation.key };
	bool follows_its_like =
		window->allocations.count &&
		vector_last(&window->allocations)->key.process == allocation.key.process;

	if (!window_admits(window, amount))
		return;
	allocation.sample =
		sample_add(window, labels_make(window, entry, true, NULL),
			   (int64_t[]){ amount.objects, amount.bytes, 0, 0 }, record->header.time);
	if (record->flags & SAMPLE_UNTRACKED)
		window->settings->counters->allocations_untracked++;
	else
		vector_push(&window->allocations, allocation);
	if (follows_its_like)
		return;
	stack_mark(window, MARKER_UNTRACKED);
	allocation.key.serial = 0;
	allocation.sample =
		profile_add_sample(window->profile, labels_make(window, entry, false, NULL),
				   window->stack.items, 1, (int64_t[KIND_MAX_TYPES]){});
	vector_push(&window->allocations, allocation);
}

/* The samples have no values until the window is finished, with what is still resident. */
static void memory_add(struct window *window, struct entry entry)
{
	static const unsigned int markers[SPACE_PARTS] = { [PART_UNTRACKED] = MARKER_UNTRACKED,
							   [PART_BEFORE] = MARKER_BEFORE,
							   [PART_INHERITED] = MARKER_INHERITED };
	const struct sample_record *record = &entry.finished->sample->record;
	struct live_allocation touch = { .key = record->touch.key };
	const int64_t nothing[KIND_MAX_TYPES] = {};

	if (touch.key.serial) {
		touch.sample =
			sample_add(window, labels_make(window, entry, true, NULL), nothing, 0);
		vector_push(&window->allocations, touch);
	}
	for (size_t part = 0; record->touch.announces && part < SPACE_PARTS; part++) {
		stack_mark(window, markers[part]);
		touch.key.serial = part;
		touch.sample =
			sample_add(window, labels_make(window, entry, false, NULL), nothing, 0);
		vector_push(&window->allocations, touch);
	}
}

void window_add_lost(struct window *window, struct lost_samples lost)
{
	const struct window_settings *settings = window->settings;
	int64_t weight = (int64_t)lost.weight, part = (int64_t)lost.part;
	const int64_t values[KIND_COUNT][KIND_MAX_TYPES] = {
		[KIND_CPU] = { (int64_t)lost.samples, (int64_t)(lost.samples * settings->period) },
		[KIND_WALL] = { weight, weight - part, part },
		[KIND_HEAP] = { part, weight },
	};

	if (!lost.samples)
		return;
	settings->counters->samples += lost.samples;
	settings->counters->samples_lost += lost.samples;
	if (settings->kind == KIND_HEAP &&
	    (weight < 0 || part < 0 ||
	     !window_admits(window, (struct heap_amount){ weight, part })))
		return;
	stack_mark(window, MARKER_LOST);
	sample_add(window, other_labels_make(window, "[lost]", NULL), values[settings->kind],
		   clock_now());
}

void window_add(struct window *window, const struct finished_sample *finished)
{
	static void (*const adders[KIND_COUNT])(
		struct window *, struct entry) = { cpu_add, wall_add, heap_add, memory_add };
	const struct thread_labels *thread_labels = finished->thread_labels;
	struct entry entry = { finished, keeping_choose(window) };
	struct counters *counters = window->settings->counters;
	enum stop stop = entry.keeping < KEEPS_STACK ? STOP_MEMORY :
			 finished->woven	     ? finished->woven->stop :
						       finished->sample->record.stop;
	uint64_t count = 1 + finished->sample->record.more_ticks;

	counters->samples += count;
	counters->samples_merged += entry.keeping < KEEPS_IDS ? count : 0;
	counters->samples_interpreted +=
		finished->runtime && finished->sample->interpreted_end.depth ? count : 0;
	counters->interpreted_gaps += finished->woven && finished->woven->has_gap ? count : 0;
	counters->labels_cut += thread_labels->is_cut || (thread_labels->labels.count &&
							  entry.keeping < KEEPS_THREAD_LABELS);
	counters->stops[stop] += count;
	window->stack.count = 0;
	if (entry.keeping >= KEEPS_STACK)
		stack_make(window, finished);
	if (stop >= STOP_FIRST_TRUNCATED)
		vector_push(&window->stack, location_of_marker(window, stop));
	else if (!window->stack.count)
		vector_push(&window->stack, location_of_marker(window, MARKER_KERNEL));
	adders[window->settings->kind](window, entry);
}
