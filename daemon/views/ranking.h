/* The services, processes and functions of a profile, ranked by its default type. */
#pragma once

#include "proto/profile/profile.h"

enum side {
	SIDE_NOW,
	SIDE_BASE,
	SIDE_COUNT,
};

struct rank {
	const char *name; /* the profile's */
	char *remark;	  /* which pid, or which file; or NULL */
	uint64_t self[SIDE_COUNT];
	uint64_t total[SIDE_COUNT];
};

struct ranks {
	VECTOR_FIELDS(struct rank);
};

/* Services and processes are empty for a profile without their labels. */
struct ranking {
	struct ranks services, processes, functions;
	uint64_t sums[SIDE_COUNT];
	char *note; /* for the user, or NULL */
};

/* The largest come first; in a difference, the largest changes. */
void ranking_make(struct ranking *ranking, const struct profile *profile, bool by_total);
void ranking_deinit(struct ranking *ranking);

static inline int64_t rank_change(const uint64_t *sides)
{
	return (int64_t)(sides[SIDE_NOW] - sides[SIDE_BASE]);
}
