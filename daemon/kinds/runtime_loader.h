/* Loads a profiler's sampler for each runtime once that is met, off the event loop. */
#pragma once

#include "base/backoff.h"
#include "base/worker.h"
#include "daemon/kernel/sampler.h"

/* All but the first three start zeroed. */
struct runtime_loader {
	struct sampler *sampler;
	struct counters *counters;
	int notify_fd;
	struct worker *worker; /* only while a load runs */
	uint32_t loaded;       /* a bit for each enum runtime_kind */
	bool is_paused;	       /* no load starts */
	struct backoff backoffs[RUNTIME_KINDS];
};

/* Waits for a load that is running. */
void runtime_loader_deinit(struct runtime_loader *loader);

/*
 * Starts to load a sampler that is missing for the runtimes in @wanted. One that fails is logged
 * once, and tried again with backoff. Returns whether a load is running. Call it at each turn.
 */
bool runtime_loader_advance(struct runtime_loader *loader, uint32_t wanted, uint64_t now);

/* Loads all that are missing before it returns. */
void runtime_loader_catch_up(struct runtime_loader *loader, uint32_t wanted);
