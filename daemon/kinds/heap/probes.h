/*
 * Samples the heaps of running processes that lack the library, by uprobes on their allocators.
 * Only a snapshot does that. Each function but the first accepts NULL, for a snapshot without any.
 */
#pragma once

#include "base/cleanup.h"
#include "daemon/kinds/profiler.h"

struct probes;

/*
 * Finds the allocator of each process that @settings chooses by its own id, and changes @settings
 * for the probes. @interval is the user's, or 0. Returns an exit status, and logs why.
 */
int probes_create(struct helper *helper, struct profiler_settings *settings, uint64_t interval,
		  struct probes **ret);

/* Call it before the profiler is destroyed. It waits until all probes are out. */
void probes_destroy(struct probes *probes);
DEFINE_CLEANUP(struct probes, probes_destroy)

/* Attaches the probes. Returns an exit status, and logs why. */
int probes_start(struct probes *probes, const struct profiler *profiler);

/* Whether all probes have stopped by themselves, and no process with the library is chosen. */
bool probes_have_ended(const struct probes *probes);

/* Stops counting, and logs what the probes have cost and why any stopped early. */
void probes_finish(struct probes *probes);
