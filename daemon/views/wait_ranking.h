/* A wall profile's time by what was waited for and where, and by thread. */
#pragma once

#include "proto/profile/profile.h"
#include "proto/profile/waits.h"

/* WAIT_REASONS stands for running. */
#define ACTIVITIES (WAIT_REASONS + 1)

struct wait_row {
	char *name;
	uint64_t total;	  /* of a thread, without its idle time */
	uint32_t threads; /* or 0, if the profile has no tids */
	uint32_t number;  /* of a place, in order of arrival */
	uint32_t place;	  /* of a holder: that number */
	uint32_t process; /* a string of the profile */
	enum wait_reason reason;
	bool is_idle;
	uint64_t heaviest;	    /* of a thread: the weight of the sample that gave @entry */
	char *entry;		    /* and the outermost function of the program's own, or NULL */
	uint64_t parts[ACTIVITIES]; /* of a thread */
};

struct wait_rows {
	VECTOR_FIELDS(struct wait_row);
	struct interner keys;
};

/* The largest rows come first. */
struct wait_ranking {
	struct wait_rows places;
	struct wait_rows holders;
	struct wait_rows threads;
	uint64_t totals[2][ACTIVITIES]; /* by whether they are idle */
	bool has_several_processes;
};

/* Whether the profile's default type has waits, and they have reasons. */
bool profile_has_waits(const struct profile *profile);

void wait_ranking_make(struct wait_ranking *ranking, const struct profile *profile);
void wait_ranking_deinit(struct wait_ranking *ranking);
