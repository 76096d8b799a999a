/* Gives the arena more of the kernel's memory as it needs it, and tries again after a failure. */
#pragma once

#include "base/backoff.h"
#include "daemon/host/files/files.h"
#include "daemon/kernel/programs.h"

struct slabs {
	struct files *files;
	const struct shared_maps *maps;
	struct backoff backoff;
	VECTOR(struct slab_job *) unpublished;
};

/* The arena must have been made, and has the first slab. */
void slabs_init(struct slabs *slabs, struct files *files, const struct shared_maps *maps);

/* Call it after files_cancel_jobs(). */
void slabs_deinit(struct slabs *slabs);

/* Call it about once a second. */
void slabs_periodic(struct slabs *slabs, uint64_t now);
