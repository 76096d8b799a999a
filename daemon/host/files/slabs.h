/* Gives the arena more of the kernel's memory as it needs it, and tries again after a failure. */
#pragma once

#include "base/backoff.h"
#include "daemon/common/counters.h"
#include "daemon/host/files/arena.h"
#include "daemon/inspect/inspector.h"
#include "daemon/kernel/host_maps.h"

/* The caller gives the first four. */
struct slabs {
	struct arena *arena;
	const struct host_maps *maps;
	struct inspector *inspector; /* whose search thread does the waiting */
	struct counters *counters;
	struct backoff backoff;
	VECTOR(struct slab_job *) unpublished;
};

/* The arena must have been made, and has the first slab. */
void slabs_start(struct slabs *slabs);

/* All jobs must have ended. */
void slabs_deinit(struct slabs *slabs);

/* Call it about once a second. */
void slabs_periodic(struct slabs *slabs, uint64_t now);
