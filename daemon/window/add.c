#include "daemon/window/add.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/window/add_wall.h"
#include "daemon/window/locations.h"

/*
 * A program can claim allocations of any size. These limits keep room in the sums for other
 * programs, and for a day of windows.
 */
#define MODEST_CLAIM (4 * GIB)
#define MAX_CLAIMED_IMMODESTLY (1UL << 48)
#define MAX_CLAIMED (1UL << 60)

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

static void cpu_add(struct window *window, struct entry entry)
{
	const struct sample_record *record = &entry.finished->sample->record;
	int64_t time = (int64_t)record->weight,
		system = record->flags & SAMPLE_IN_KERNEL ? time : 0;

	entry_add(window, entry_labels(window, entry, true, NULL),
		  (int64_t[]){ 1 + (int64_t)record->more_ticks, time, time - system, system },
		  record->header.time);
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
		entry_add(window, entry_labels(window, entry, true, NULL),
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
		profile_add_sample(window->profile, entry_labels(window, entry, false, NULL),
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
			entry_add(window, entry_labels(window, entry, true, NULL), nothing, 0);
		vector_push(&window->allocations, touch);
	}
	for (size_t part = 0; record->touch.announces && part < SPACE_PARTS; part++) {
		stack_mark(window, markers[part]);
		touch.key.serial = part;
		touch.sample =
			entry_add(window, entry_labels(window, entry, false, NULL), nothing, 0);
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
	entry_add(window, entry_other_labels(window, "[lost]", NULL), values[settings->kind],
		  clock_now());
}

void window_add(struct window *window, const struct finished_sample *finished)
{
	static void (*const adders[KIND_COUNT])(
		struct window *, struct entry) = { cpu_add, window_add_wall, heap_add, memory_add };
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
