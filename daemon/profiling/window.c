#include "daemon/profiling/window.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/files/tables.h"
#include "daemon/processes/selection.h"

#define SERIAL_MARKER 0
#define SERIAL_KERNEL 1
#define SERIAL_UNOPENED (1UL << 63)

#define MAX_SAMPLE_LABELS (MAX_SERIES_LABELS + 8)

/* The upper half of the address space. */
#define KERNEL_START (1UL << 63)

/* Beside the values of enum stop. */
enum marker {
	MARKER_JIT = STOP_COUNT,
	MARKER_UNKNOWN,
	MARKER_KERNEL,
	MARKER_LOST,
};

struct frame_key {
	uint64_t serial;
	uint64_t offset;
};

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
	profile->time = clock_read(CLOCK_REALTIME);
	*window =
		(struct window){ .settings = settings, .profile = profile, .started = clock_now() };
	return window;
}

struct profile *window_finish(struct window *window)
{
	struct profile *profile = window->profile;

	u64_vector_rank(&window->main_votes, &window->stack);
	profile->main_mapping = window->stack.count ? window->stack.items[0] : 0;
	interner_deinit(&window->frames);
	vector_free(&window->unnamed);
	vector_free(&window->unnamed_in_kernel);
	vector_free(&window->stack);
	vector_free(&window->main_votes);
	free(window);
	return profile;
}

size_t window_memory(const struct window *window)
{
	return profile_memory(window->profile) + interner_memory(&window->frames);
}

/* Returns whether the frame is new, and so has a blank location. */
static bool frame_add(struct window *window, struct frame_key key, uint32_t *location)
{
	*location = interner_add(&window->frames, &key, sizeof(key));
	if (*location < window->profile->locations.count)
		return false;
	profile_add_location(window->profile,
			     (struct profile_location){ key.offset, PROFILE_NONE, 0 });
	return true;
}

static void function_set(struct window *window, uint32_t location, const char *name)
{
	window->profile->locations.items[location].function =
		profile_add_function(window->profile, name);
}

void window_name_kernel(struct window *window, uint32_t location, const char *function,
			const char *module)
{
	_cleanup_(freep) char *path = xasprintf("[%s]", module);
	struct profile_mapping mapping = { .start = KERNEL_START,
					   .limit = UINT64_MAX,
					   .path = profile_add_string(window->profile, path),
					   .is_kernel = true };

	window->profile->locations.items[location].mapping =
		profile_add_mapping(window->profile, &mapping);
	function_set(window, location, function ?: path);
}

static uint32_t marker_location(struct window *window, unsigned int marker)
{
	static const char *const names[] = { "[jit]", "[unknown]", "[kernel]", "[lost]" };
	uint32_t location;
	char text[64];

	if (!frame_add(window, (struct frame_key){ SERIAL_MARKER, marker }, &location))
		return location;
	window->profile->locations.items[location].address = 0;
	if (marker < STOP_COUNT)
		snprintf(text, sizeof(text), PROFILE_TRUNCATED "%s]", stop_text(marker));
	if (marker == MARKER_KERNEL)
		window_name_kernel(window, location, NULL, "kernel");
	else
		function_set(window, location,
			     marker < STOP_COUNT ? text : names[marker - STOP_COUNT]);
	return location;
}

static void address_name(struct window *window, uint32_t location, const char *path,
			 uint64_t address)
{
	_cleanup_(freep) char *name = xasprintf("%s+0x%lx", text_base_name(path), address);

	function_set(window, location, name);
}

void window_name(struct window *window, const struct unnamed *unnamed,
		 const struct name_list *names)
{
	const struct name_range *range = name_list_find(names, unnamed->offset);

	if (range && *name_list_text(names, range))
		function_set(window, unnamed->location, name_list_text(names, range));
	else
		address_name(window, unnamed->location, unnamed->file->path,
			     range && range->function ?
				     range->function :
				     window->profile->locations.items[unnamed->location].address);
}

/* A file's code is placed at the file's own addresses, so that all processes share its locations.
 */
static void location_place(struct window *window, uint32_t number, const char *path,
			   const struct file_facts *facts)
{
	struct profile_location *location = &window->profile->locations.items[number];
	const struct code_segment *segment = file_facts_segment(facts, location->address);
	struct profile_mapping mapping = { .limit = INT64_MAX };
	char build_id[2 * MAX_BUILD_ID_SIZE + 1];

	if (segment) {
		uint64_t slack = MIN(segment->offset % 4096, segment->address);

		mapping.start = segment->address - slack;
		mapping.limit = segment->address + segment->size;
		mapping.offset = segment->offset - slack;
		location->address += segment->address - segment->offset;
	}
	file_facts_build_id(facts, build_id);
	mapping.path = profile_add_string(window->profile, path);
	mapping.build_id = profile_add_string(window->profile, build_id);
	location->mapping = profile_add_mapping(window->profile, &mapping);
}

static struct frame_key frame_key(const struct mapping *mapping, uint64_t pc)
{
	return (struct frame_key){ mapping->file ? mapping->file->serial :
						   SERIAL_UNOPENED | mapping->source->key.path_hash,
				   pc - mapping->bias };
}

bool window_lacks_name(const struct window *window, const struct mapping *mapping, uint64_t pc)
{
	struct frame_key key;

	if (!mapping->file || !mapping->file->facts.format)
		return false;
	key = frame_key(mapping, pc);
	return interner_find(&window->frames, &key, sizeof(key)) == INTERNER_MISSING &&
	       !name_list_find(&mapping->file->names, key.offset);
}

static uint32_t user_location(struct window *window, const struct mapping *mapping, uint64_t pc)
{
	static const struct file_facts no_facts;
	struct unnamed unnamed;

	if (!mapping || mapping_is_jit(mapping))
		return marker_location(window, mapping ? MARKER_JIT : MARKER_UNKNOWN);
	unnamed = (struct unnamed){ .file = mapping->file, .offset = pc - mapping->bias };
	if (!frame_add(window, frame_key(mapping, pc), &unnamed.location))
		return unnamed.location;

	if (!unnamed.file) {
		location_place(window, unnamed.location, mapping->source->path, &no_facts);
		address_name(window, unnamed.location, mapping->source->path, unnamed.offset);
		return unnamed.location;
	}
	location_place(window, unnamed.location, unnamed.file->path, &unnamed.file->facts);
	if (!unnamed.file->facts.format || name_list_find(&unnamed.file->names, unnamed.offset)) {
		window_name(window, &unnamed, &unnamed.file->names);
	} else {
		file_hold(unnamed.file);
		vector_push(&window->unnamed, unnamed);
	}
	return unnamed.location;
}

static uint32_t kernel_location(struct window *window, uint64_t address)
{
	uint32_t location;

	if (frame_add(window, (struct frame_key){ SERIAL_KERNEL, address }, &location))
		vector_push(&window->unnamed_in_kernel,
			    (struct unnamed){ NULL, address, location });
	return location;
}

/* The main mapping is that of the executable whose code is the root of most stacks. */
static void main_vote(struct window *window, const struct finished_sample *finished,
		      size_t user_depth)
{
	for (size_t i = 0; i < user_depth && finished->executable; i++) {
		const struct mapping *mapping = finished->mappings[user_depth - 1 - i];
		uint32_t location = window->stack.items[window->stack.count - 1 - i];
		uint32_t number = window->profile->locations.items[location].mapping;

		if (number != PROFILE_NONE &&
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

	if (window->settings->kernel_is_hidden && sample->record.flags & SAMPLE_IN_KERNEL)
		vector_push(&window->stack, marker_location(window, MARKER_KERNEL));
	/* The kernel gives return addresses, which may lie past the end of the calling function. */
	for (size_t i = 0; i < kernel_depth; i++)
		vector_push(&window->stack,
			    kernel_location(window, sample->frames.items[i] - (i > 0)));
	for (size_t i = kernel_depth; i < sample->frames.count; i++)
		vector_push(&window->stack,
			    user_location(window, finished->mappings[i - kernel_depth],
					  sample->frames.items[i]));
	main_vote(window, finished, sample->frames.count - kernel_depth);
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

static void labels_begin(struct window *window, struct label_list *list)
{
	list->count = 0;
	vector_foreach(label, window->settings->labels)
		label_add(window->profile, list, label->key, label->value, 0);
}

static uint32_t labels_make(struct window *window, const struct finished_sample *finished,
			    bool with_ids)
{
	const struct sample_record *record = &finished->sample->record;
	bool is_kernel = record->flags & SAMPLE_KERNEL_THREAD;
	const struct cgroup_set *cgroups = is_kernel ? NULL : finished->cgroups;
	struct profile *profile = window->profile;
	struct label_list list;

	labels_begin(window, &list);
	label_add(profile, &list, "pid", NULL, with_ids ? record->pid : 0);
	label_add(profile, &list, "tid", NULL, with_ids ? record->tid : 0);
	label_add(profile, &list, "comm", record->comm.text, 0);
	label_add(profile, &list, "thread_name", record->thread_name.text, 0);
	label_add(profile, &list, "service_name",
		  is_kernel ? "kernel" :
			      service_name(cgroups, finished->executable, record->comm.text),
		  0);
	label_add(profile, &list, "unit", cgroups ? cgroups->unit : NULL, 0);
	label_add(profile, &list, "container_id", cgroups ? cgroups->container_id : NULL, 0);
	label_add(profile, &list, "compat", record->flags & SAMPLE_COMPAT ? "true" : NULL, 0);
	return profile_add_labels(profile, list.items, list.count);
}

/* For samples that there is nothing to say about but @marker. */
static void marker_add(struct window *window, unsigned int marker, const char *name,
		       const int64_t *values)
{
	uint32_t location = marker_location(window, marker);
	struct label_list list;

	labels_begin(window, &list);
	label_add(window->profile, &list, "comm", name, 0);
	label_add(window->profile, &list, "thread_name", name, 0);
	label_add(window->profile, &list, "service_name", "other", 0);
	profile_add_sample(window->profile,
			   profile_add_labels(window->profile, list.items, list.count), &location,
			   1, values);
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

/* As memory runs out, samples lose first their pid and tid, then their stacks, then their labels.
 */
void window_add(struct window *window, const struct finished_sample *finished)
{
	const struct sample_record *record = &finished->sample->record;
	size_t memory = window_memory(window), limit = window->settings->memory_limit;
	struct counters *counters = window->settings->counters;
	int64_t period = (int64_t)window->settings->period;
	int64_t system = record->flags & SAMPLE_IN_KERNEL ? period : 0;
	const int64_t values[] = { 1, period, period - system, system };
	enum stop stop = memory < limit ? record->stop : STOP_MEMORY;
	bool with_ids = memory < limit / 4 * 3;

	counters->samples++;
	counters->samples_merged += !with_ids;
	counters->stops[stop]++;
	if (memory > limit + limit / 8) {
		marker_add(window, STOP_MEMORY, "[other]", values);
		return;
	}
	window->stack.count = 0;
	if (memory < limit)
		stack_make(window, finished);
	if (stop >= STOP_FIRST_TRUNCATED)
		vector_push(&window->stack, marker_location(window, stop));
	else if (!window->stack.count)
		vector_push(&window->stack, marker_location(window, MARKER_KERNEL));
	profile_add_sample(window->profile, labels_make(window, finished, with_ids),
			   window->stack.items, window->stack.count, values);
}
