/* The latest windows of a profiler, within bounds on their number, their age and their memory. */
#pragma once

#include "proto/profile/profile.h"

#define RECENT_WINDOWS 10

/* The oldest comes first. The newest stays, whatever its size. */
struct recent {
	VECTOR_FIELDS(struct profile *);
	uint64_t span; /* of their durations together */
	size_t memory_limit;
};

/* Takes @window over. Returns how many older ones it has pushed out. */
size_t recent_add(struct recent *recent, struct profile *window);

/* One profile of all the windows, or NULL if there is none. A heap in use is that of the newest. */
struct profile *recent_merge(struct recent *recent);

/* Drops all windows. More may be added. */
void recent_clear(struct recent *recent);
