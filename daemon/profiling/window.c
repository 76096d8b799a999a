#include "daemon/profiling/window.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/profiling/locations.h"

#define MAX_SAMPLE_LABELS (MAX_SERIES_LABELS + 12)

struct label_list {
	struct profile_label items[MAX_SAMPLE_LABELS];
	size_t count;
};

struct window *window_create(const struct window_settings *settings)
{
	struct window *window = NEW(struct window);
	struct profile *profile = profile_create();

	profile->types[0] = profile_type(profile, "samples", "count");
	profile->types[1] = profile_type(profile, "cpu", "nanoseconds");
	profile->types[2] = profile_type(profile, "cpu_user", "nanoseconds");
	profile->types[3] = profile_type(profile, "cpu_system", "nanoseconds");
	profile->type_count = 4;
	profile->default_type = 1;
	profile->period_type = profile->types[1];
	profile->period = settings->period;
	*window =
		(struct window){ .settings = settings, .profile = profile, .started = clock_now() };
	return window;
}

void window_close(struct window *window, uint64_t time)
{
	struct profile *profile = window->profile;

	profile->duration = time - MIN(time, window->started);
	window->closed = clock_now();
	/* If the clock has stepped meanwhile, its new time is the better one. */
	profile->time = clock_read(CLOCK_REALTIME) - (window->closed - window->started);
	vector_foreach(moment, &profile->moments)
		moment->time += profile->time - window->started;
}

struct profile *window_finish(struct window *window)
{
	struct profile *profile = window->profile;

	u64_vector_rank(&window->main_votes, &window->stack);
	profile->main_mapping = window->stack.count ? window->stack.items[0] : 0;
	interner_deinit(&window->frames);
	vector_free(&window->unnamed);
	vector_free(&window->unnamed_in_kernel);
	vector_free(&window->unnamed_in_jits);
	vector_free(&window->stack);
	vector_free(&window->main_votes);
	free(window);
	return profile;
}

size_t window_memory(const struct window *window)
{
	return profile_memory(window->profile) + interner_memory(&window->frames);
}

static struct woven_frame user_frame(const struct finished_sample *finished, size_t index)
{
	return finished->woven ? finished->woven->items[index] :
				 (struct woven_frame){ .index = index };
}

/* The main mapping is that of the executable whose code is the root of most stacks. */
static void main_vote(struct window *window, const struct finished_sample *finished,
		      size_t user_depth)
{
	for (size_t i = 0; i < user_depth && finished->executable; i++) {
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

static void stack_make(struct window *window, const struct finished_sample *finished)
{
	const struct sample *sample = finished->sample;
	size_t kernel_depth = sample->record.kernel_depth;
	size_t user_depth =
		finished->woven ? finished->woven->count : sample->frames.count - kernel_depth;

	if (window->settings->kernel_is_hidden && sample->record.flags & SAMPLE_IN_KERNEL)
		vector_push(&window->stack, location_of_marker(window, MARKER_KERNEL));
	/* The kernel gives return addresses, which may lie past the end of the calling function. */
	for (size_t i = 0; i < kernel_depth; i++)
		vector_push(&window->stack,
			    location_in_kernel(window, sample->frames.items[i] - (i > 0),
					       sample->record.header.time));
	for (size_t i = 0; i < user_depth; i++) {
		struct woven_frame frame = user_frame(finished, i);
		uint32_t location =
			frame.is_interpreted ?
				location_in_runtime(window, finished, frame) :
				location_in_process(
					window, finished, finished->mappings[frame.index],
					sample->frames.items[kernel_depth + frame.index]);

		vector_push(&window->stack, location);
	}
	main_vote(window, finished, user_depth);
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

static uint32_t labels_make(struct window *window, const struct finished_sample *finished,
			    bool with_ids)
{
	const struct sample_record *record = &finished->sample->record;
	struct profile *profile = window->profile;
	struct label_list list;

	labels_begin(window, &list, finished->labels);
	label_add(profile, &list, "pid", NULL, with_ids ? record->pid : 0);
	label_add(profile, &list, "tid", NULL, with_ids ? record->tid : 0);
	label_add(profile, &list, "comm", record->comm.text, 0);
	label_add(profile, &list, "thread_name", record->thread_name.text, 0);
	label_add(profile, &list, "compat", record->flags & SAMPLE_COMPAT ? "true" : NULL, 0);
	return profile_add_labels(profile, list.items, list.count);
}

/* Until the window closes, moments are by CLOCK_MONOTONIC. */
static void sample_add(struct window *window, uint32_t labels, const uint32_t *locations,
		       size_t depth, const int64_t *values, uint64_t time)
{
	const struct window_settings *settings = window->settings;
	uint32_t number = profile_add_sample(window->profile, labels, locations, depth, values);

	if (settings->keeps_moments && window_memory(window) < settings->memory_limit / 3 * 2)
		profile_add_moment(window->profile, number, time, 0, values);
}

/* For samples that there is nothing to say about but @marker. */
static void marker_add(struct window *window, unsigned int marker, const char *name,
		       const int64_t *values)
{
	uint32_t location = location_of_marker(window, marker);
	struct label_list list;

	labels_begin(window, &list, window->settings->other_labels);
	label_add(window->profile, &list, "comm", name, 0);
	label_add(window->profile, &list, "thread_name", name, 0);
	sample_add(window, profile_add_labels(window->profile, list.items, list.count), &location,
		   1, values, clock_now());
}

void window_add_lost(struct window *window, uint64_t count)
{
	struct counters *counters = window->settings->counters;

	if (!count)
		return;
	counters->samples += count;
	counters->samples_lost += count;
	marker_add(
		window, MARKER_LOST, "[lost]",
		(int64_t[]){ (int64_t)count, (int64_t)(count * window->settings->period), 0, 0 });
}

/* As memory runs out, samples lose their time, their pid and tid, their stacks and their labels. */
void window_add(struct window *window, const struct finished_sample *finished)
{
	const struct sample_record *record = &finished->sample->record;
	size_t memory = window_memory(window), limit = window->settings->memory_limit;
	struct counters *counters = window->settings->counters;
	int64_t period = (int64_t)window->settings->period;
	int64_t system = record->flags & SAMPLE_IN_KERNEL ? period : 0;
	const int64_t values[] = { 1, period, period - system, system };
	enum stop stop = memory >= limit ? STOP_MEMORY :
			 finished->woven ? finished->woven->stop :
					   record->stop;
	bool with_ids = memory < limit / 4 * 3;

	counters->samples++;
	counters->samples_merged += !with_ids;
	counters->samples_interpreted += finished->woven && finished->sample->interpreted_end.depth;
	counters->stops[stop]++;
	if (memory > limit + limit / 8) {
		marker_add(window, STOP_MEMORY, "[other]", values);
		return;
	}
	window->stack.count = 0;
	if (memory < limit)
		stack_make(window, finished);
	if (stop >= STOP_FIRST_TRUNCATED)
		vector_push(&window->stack, location_of_marker(window, stop));
	else if (!window->stack.count)
		vector_push(&window->stack, location_of_marker(window, MARKER_KERNEL));
	sample_add(window, labels_make(window, finished, with_ids), window->stack.items,
		   window->stack.count, values, record->header.time);
}
