/* What a profiler's loop shares with its making and its end. */
#pragma once

#include "base/clock.h"
#include "daemon/kinds/heap/heap.h"
#include "daemon/naming/naming.h"
#include "daemon/kinds/profiler.h"
#include "daemon/host/files/slabs.h"
#include "daemon/kinds/walk.h"

/* Descriptors are closed this often, so that a long snapshot keeps no deleted file alive. */
#define NAMING_INTERVAL (15 * SECOND)

struct profiler {
	struct profiler_settings settings;
	struct window_settings window_settings, extra_settings;
	struct labelling other_labels;
	struct counters counters, extra_counters;
	int epoll;
	int notify_fd;
	uint32_t max_kernel_depth;

	struct sampler *sampler;
	struct timeline timeline;
	struct files files;
	struct slabs slabs;
	struct processes processes;
	struct runtimes runtimes;
	struct jits jits;
	struct kernel_code kernel_code;
	struct namer namer;
	struct wall wall;
	struct heap heap;

	struct walker walker; /* has the open window */
	VECTOR(struct walk) waiting;
	size_t waiting_memory;
	VECTOR(struct window *) closed;

	struct lost_samples lost;
	uint64_t drain_at;
	uint64_t last_copy_time;
	uint64_t periodic_due_at;
	uint64_t events_at_periodic;
	bool was_quiet; /* few came in the second before that */
	uint64_t name_at;
	uint64_t start_time;
	struct profiler *sharers[KIND_COUNT]; /* of its turns */
	size_t sharer_count;
	uint64_t stop_time;
	bool has_warned;
};

#define extra_foreach(extra, profiler)                                           \
	for (struct window * *(extra) = (profiler)->walker.extras;               \
	     (extra) < (profiler)->walker.extras + MAX_EXTRA_WINDOWS; (extra)++) \
		if (*(extra))

/* For timeline_advance(). @context is the profiler. */
void profiler_handle_event(struct event *event, void *context);
