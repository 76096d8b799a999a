/* The event loop of one kind: from the kernel's records to named profiles. Nothing on it blocks. */
#pragma once

#include "daemon/budget.h"
#include "daemon/counters.h"
#include "daemon/files/name_settings.h"
#include "daemon/labels/rules.h"
#include "daemon/processes/selection.h"
#include "daemon/sampling/sampler.h"
#include "proto/kinds.h"
#include "proto/series.h"

struct profiler_settings {
	enum kind kind;
	uint64_t frequency;
	uint64_t heap_interval;
	bool keeps_leaks; /* of processes that have ended, as in use */
	bool reads_labels;
	const struct string_vector *reserved_keys; /* which no program may set */
	bool kernel_stacks;
	bool keeps_moments;
	struct budget budget;
	uint64_t helper_memory_limit;
	struct name_settings names; /* the profiler takes its cache */
	const struct selection *selection;
	const struct label_vector *labels;
	const struct rules *rules;
	const struct string_vector *series_keys;
	int timer_keeper; /* or -1 */
	uint32_t command; /* a child of ours, whose samples count from its exec; or 0 */
	int wake_fd;	  /* ends a turn when it can be read */
};

struct profiler;

/* Starts sampling. Returns 0, or an exit status with its reason in *@why, to be freed. */
int profiler_create(const struct profiler_settings *settings, struct profiler **ret, char **why);
void profiler_destroy(struct profiler *profiler);
DEFINE_CLEANUP(struct profiler, profiler_destroy)

/* Waits for something to do, at most until @deadline, and does it. */
void profiler_turn(struct profiler *profiler, uint64_t deadline);

/* For a loop with several: a turn has work when this can be read, or at that time. */
int profiler_descriptor(const struct profiler *profiler);
uint64_t profiler_next_turn(const struct profiler *profiler);

/* Whether the open window should end early, before it has to give up detail. */
bool profiler_window_is_full(const struct profiler *profiler);

/* Ends the open window and opens the next. Does nothing while too many wait for their names. */
void profiler_close_window(struct profiler *profiler);

/* Ends the open window for good, at @time. Within @patience, all windows are ready to be taken. */
void profiler_stop(struct profiler *profiler, uint64_t time, uint64_t patience);

/* Each turn of @stopping gives @other a turn too. @other must outlive it. */
void profiler_share_turns(struct profiler *stopping, struct profiler *other);

/* The kernel side's bitmap of the pids that are chosen by id, descendants included. */
const uint64_t *profiler_chosen_ids(const struct profiler *profiler);

/* The number of samples from before @time that still wait. */
size_t profiler_count_waiting(const struct profiler *profiler, uint64_t time);

/* When its first window began. */
uint64_t profiler_start_time(const struct profiler *profiler);

/* The oldest closed window, once it is named; or NULL. */
struct profile *profiler_take(struct profiler *profiler);

/*
 * An extra window gets a copy of each sample while it is open, and counts nowhere. @slot is below
 * MAX_EXTRA_WINDOWS. Taking gives NULL until it is closed and named; profiler_stop() closes it too.
 */
void profiler_open_extra(struct profiler *profiler, size_t slot);
void profiler_close_extra(struct profiler *profiler, size_t slot);
struct profile *profiler_take_extra(struct profiler *profiler, size_t slot);

const struct counters *profiler_counters(const struct profiler *profiler);

struct sampler_health profiler_health(const struct profiler *profiler);
