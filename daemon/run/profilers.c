#include "daemon/run/profilers.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/kinds/early_runtime.h"
#include "daemon/kinds/heap/preload.h"

/* A service manager is promised an exit within five seconds of its signal. */
#define NAMING_TIMEOUT (2 * SECOND)

/* Frees what @gone has and @kept has not. */
static void difference_free(const struct profilers *gone, const struct profilers *kept)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		const struct running *running = &gone->by_kind[kind];

		if (!running->profiler || running->profiler == kept->by_kind[kind].profiler)
			continue;
		pipeline_remove(gone->pipeline, running->profiler);
		options_unref(running->options);
	}
	if (gone->pipeline == kept->pipeline)
		return;
	pipeline_destroy(gone->pipeline);
	options_unref(gone->options);
}

/* A host keeps the memory shares that it began with, so it stays only for a kind that goes on. */
static bool host_can_stay(const struct profilers *current, struct options *options)
{
	bool is_needed = false;

	if (!current->pipeline || !text_equal(buffer_string(&options->sampling_text),
					      buffer_string(&current->options->sampling_text)))
		return false;
	/* Other kinds may divide the memory otherwise. */
	running_foreach(running, current) {
		const struct profiler_settings *settings = &running->profiler->settings;

		if (options->kinds != running->options->kinds &&
		    options_take_kind(options, settings->kind) &&
		    setup_budget(options, settings->kind).total != settings->budget.total)
			return false;
		is_needed |= options_take_kind(options, settings->kind);
	}
	return is_needed;
}

/* A profiler that goes on keeps what it knows, such as the stacks of all that is in use. */
static int kind_prepare(const struct profilers *current, struct options *options, enum kind kind,
			struct profilers *next, char **why)
{
	const struct running *old = &current->by_kind[kind];
	struct running *new = &next->by_kind[kind];
	struct profiler_settings settings;
	int status;

	if (old->profiler && next->pipeline == current->pipeline &&
	    text_equal(buffer_string(&options->kind_texts[kind]),
		       buffer_string(&old->options->kind_texts[kind]))) {
		*new = *old;
		return 0;
	}
	settings = setup_profiler(options, kind);
	if (!current->pipeline)
		early_runtimes_of_processes(&settings.selection->pids, next->pipeline);
	status = pipeline_add(next->pipeline, &settings, &new->profiler, why);
	if (status)
		return status;
	new->options = options_ref(options);
	if (kind == KIND_HEAP)
		preload_remind();
	return 0;
}

int profilers_prepare(const struct profilers *current, struct options *options,
		      struct profilers *next, char **why)
{
	int status = 0;

	*next = *current;
	memset(next->by_kind, 0, sizeof(next->by_kind));
	if (!host_can_stay(current, options)) {
		struct host_settings settings = setup_host(options, current->wake_fd);

		settings.timer_keeper = current->timer_keeper;
		status = setup_pipeline(options, settings, &next->pipeline, why);
		if (status)
			return status;
		next->options = options_ref(options);
	}
	for (enum kind kind = 0; !status && kind < KIND_COUNT; kind++)
		if (options_take_kind(options, kind))
			status = kind_prepare(current, options, kind, next, why);
	if (status)
		difference_free(next, current);
	return status;
}

/* Returns whether any stops. The heap goes first, since it has only the present to go by. */
static bool stops_begin(const struct profilers *current, const struct profilers *next)
{
	uint64_t now = clock_now();
	bool stops = false;

	for (size_t kind = KIND_COUNT; kind--;) {
		struct profiler *old = current->by_kind[kind].profiler;
		const struct profiler *new = next->by_kind[kind].profiler;

		if (!old || old == new)
			continue;
		profiler_begin_stop(old, new ? new->start_time : now);
		stops = true;
	}
	return stops;
}

void profilers_switch(struct profilers *current, const struct profilers *next,
		      struct scrapes *scrapes, struct profile_vector *ret)
{
	struct counters retired = current->retired;

	if (stops_begin(current, next)) {
		if (next->pipeline && next->pipeline != current->pipeline)
			pipeline_share_turns(current->pipeline, next->pipeline);
		pipeline_finish_stop(current->pipeline, NAMING_TIMEOUT);
	}
	running_foreach(running, current) {
		if (running->profiler->state == PROFILER_SAMPLING)
			continue;
		for (struct profile *profile; (profile = profiler_take(running->profiler));)
			vector_push(ret, profile);
		if (running->profiler->settings.kind == KIND_CPU)
			scrapes_settle(scrapes, running->profiler);
	}
	if (next->pipeline != current->pipeline)
		retired = profilers_counters(current);
	difference_free(current, next);
	*current = *next;
	current->retired = retired;
}

void profilers_deinit(struct profilers *profilers)
{
	difference_free(profilers, &(struct profilers){});
}

struct counters profilers_counters(const struct profilers *profilers)
{
	struct counters sum =
		profilers->pipeline ? pipeline_counters(profilers->pipeline) : (struct counters){};

	counters_add(&sum, &profilers->retired);
	return sum;
}
