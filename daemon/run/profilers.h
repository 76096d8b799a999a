/* The daemon's pipeline and profilers. A reload replaces only those whose options have changed. */
#pragma once

#include "daemon/kinds/scrapes.h"
#include "daemon/run/setup.h"

/* Each of these two has a reference to the options that it points into. */
struct running {
	struct profiler *profiler; /* NULL while the kind is off */
	struct options *options;
};

struct profilers {
	struct pipeline *pipeline; /* or NULL */
	struct options *options;
	struct running by_kind[KIND_COUNT];
	struct counters retired; /* of earlier pipelines */
	int wake_fd;
	int timer_keeper; /* or -1 */
};

struct profile_vector {
	VECTOR_FIELDS(struct profile *);
};

#define running_foreach(running, profilers)                              \
	for (const struct running *(running) = (profilers)->by_kind;     \
	     (running) < (profilers)->by_kind + KIND_COUNT; (running)++) \
		if ((running)->profiler)

/*
 * Fills in @next with what @options need, starting what @current lacks. Returns 0, or an exit
 * status with its reason in *@why; then nothing has changed.
 */
int profilers_prepare(const struct profilers *current, struct options *options,
		      struct profilers *next, char **why);

/*
 * Stops and frees what @next does not have, and takes that over. A new profiler takes over at the
 * moment when the old one stops, so no sample is missed. The last windows are appended to @ret.
 */
void profilers_switch(struct profilers *current, const struct profilers *next,
		      struct scrapes *scrapes, struct profile_vector *ret);

void profilers_deinit(struct profilers *profilers);

/* Since the daemon's start. */
struct counters profilers_counters(const struct profilers *profilers);
