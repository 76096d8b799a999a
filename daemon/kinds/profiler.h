/* One kind of profile at work: its sampler, its selection and its windows. A pipeline drives it. */
#pragma once

#include "daemon/kinds/kind.h"
#include "daemon/kinds/runtime_loader.h"
#include "daemon/naming/naming.h"
#include "daemon/samples/stages.h"

/* Open windows are named this often, so that a long snapshot keeps no deleted file alive. */
#define NAMING_INTERVAL (15 * SECOND)

/* What the pointers lead to must outlive the profiler. */
struct profiler_settings {
	enum kind kind;
	const struct kind_ops *ops; /* in place of the kind's own, or NULL */
	uint64_t frequency;
	uint64_t heap_interval;
	bool keeps_leaks; /* of processes that have ended, as in use */
	bool is_probed;	  /* some heaps are sampled by uprobes */
	bool kernel_stacks;
	bool is_of_command;	  /* the selection is a command and its descendants */
	uint64_t memory_interval; /* a power of two, and at least a page */
	bool keeps_moments;
	struct budget budget;
	const struct selection *selection;
	const struct string_vector *reserved_keys; /* which no program may set */
	const struct string_vector *series_keys;
	uint32_t command; /* a child of ours, whose samples count from its exec; or 0 */
};

enum profiler_state {
	PROFILER_SAMPLING,
	PROFILER_DRAINING, /* it has stopped, and samples from before that still come */
	PROFILER_NAMING,   /* its last window is closed */
};

struct profiler {
	struct profiler_settings settings;
	const struct kind_ops *ops;
	struct host *host;
	struct namer *namer;
	struct sampler *sampler;
	struct runtime_loader loader;
	struct finisher finisher; /* has the open windows */
	VECTOR(struct window *) closed;
	struct window_settings window_settings, extra_settings;
	struct labelling other_labels;
	struct counters counters, extra_counters;

	enum profiler_state state;
	uint64_t start_time; /* when its first window began */
	uint64_t stop_time;
	uint64_t name_at;
	uint64_t last_copy_time; /* of a sample that came with a stack copy */
	struct lost_samples lost;
	uint32_t max_kernel_depth;
	bool has_logged_overflow;
};

/*
 * Starts sampling, with a sampler's @number that is free. Returns 0, or an exit status with its
 * reason in *@why, to be freed.
 */
int profiler_create(const struct profiler_settings *settings, struct namer *namer, uint32_t number,
		    struct profiler **ret, char **why);
void profiler_destroy(struct profiler *profiler);

/* Takes one of its own samples. */
void profiler_take_sample(struct profiler *profiler, struct sample *sample);

/* Gets every other event, before the host does. */
void profiler_see_event(struct profiler *profiler, const struct event *event);

/* Takes its waiting samples further. Call it at each turn, after the events. */
void profiler_advance(struct profiler *profiler, uint64_t now);

/* Call it about once a second, before host_periodic(). */
void profiler_periodic(struct profiler *profiler, uint64_t now);

/* As sampler_lower_rate(). Its open windows take note. */
double profiler_lower_rate(struct profiler *profiler, double pressure);

/* Each starts the naming jobs that can be started for those windows. */
void profiler_name_open(struct profiler *profiler);
void profiler_name_closed(struct profiler *profiler);

/* Whether the open window should end early, before it has to give up detail. */
bool profiler_window_is_full(const struct profiler *profiler);

/*
 * Ends the open window and opens the next. Does nothing while the last one still waits for samples,
 * or too many wait for their names.
 */
void profiler_close_window(struct profiler *profiler);

/* The oldest closed window, once it is named; or NULL. */
struct profile *profiler_take(struct profiler *profiler);

/* No sample after @time counts. Call pipeline_finish_stop() next. */
void profiler_begin_stop(struct profiler *profiler, uint64_t time);

/* Ends the waiting samples with what they have, and closes all windows. */
void profiler_close_last_window(struct profiler *profiler);
bool profiler_is_named(struct profiler *profiler);

/* Has its closed windows wait for no DWARF, or with @gives_up for no name at all. */
void profiler_hurry(struct profiler *profiler, bool gives_up);

/*
 * An extra window gets a copy of each sample while it is open, and counts nowhere. @slot is below
 * MAX_EXTRA_WINDOWS. Taking gives NULL until it is closed and named; a stop closes it too.
 */
void profiler_open_extra(struct profiler *profiler, size_t slot);
void profiler_close_extra(struct profiler *profiler, size_t slot);
struct profile *profiler_take_extra(struct profiler *profiler, size_t slot);
