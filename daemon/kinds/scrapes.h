/* Profiles of the next few seconds. The server's threads ask for them, and the loop makes them. */
#pragma once

#include <pthread.h>

#include "daemon/kinds/profiler.h"

enum scrape_state {
	SCRAPE_FREE,
	SCRAPE_ASKED,
	SCRAPE_SAMPLING,
	SCRAPE_NAMING,
	SCRAPE_DONE,
};

struct scrape {
	enum scrape_state state;
	uint64_t duration;
	uint64_t end;
	int done_fd; /* -1 once nobody waits */
	struct profile *profile;
};

struct scrapes {
	pthread_mutex_t lock;
	bool is_off;
	struct scrape slots[MAX_EXTRA_WINDOWS];
};

/* Returns a slot, -EBUSY, or -ENOENT if CPU time is not sampled. The eventfd @done_fd is written
 * when the profile is there. */
int scrapes_ask(struct scrapes *scrapes, uint64_t duration, int done_fd);

/* Gives the slot back. Returns its profile, or NULL if that is not there yet. */
struct profile *scrapes_collect(struct scrapes *scrapes, int slot);

/*
 * Only the loop calls this, with the CPU's profiler or NULL. Returns the latest time for the next
 * call.
 */
uint64_t scrapes_periodic(struct scrapes *scrapes, struct profiler *profiler);

/* Takes what there is from a profiler that has stopped. */
void scrapes_settle(struct scrapes *scrapes, struct profiler *profiler);
