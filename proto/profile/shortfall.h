/* What a profile lacks for want of CPU time, as its comments count it. */
#pragma once

#include "proto/profile/profile.h"

#define THINNED_WARNING "so shares are less exact than the number of samples suggests"

struct shortfall {
	uint64_t unnamed; /* addresses, like the next */
	uint64_t without_dwarf;
	uint64_t thinned; /* windows in which the CPU limit lowered the rate */
};

bool shortfall_is_comment(const char *comment);

/* Adds what the comments of @profile count to *@sum. Returns whether they count any address. */
bool shortfall_add(struct shortfall *sum, const struct profile *profile);

/* Adds a comment to @profile for each number that is not 0. */
void shortfall_note(struct shortfall shortfall, struct profile *profile);

/* Such as "some frames lack their names". @shortfall has addresses. */
const char *shortfall_describe(struct shortfall shortfall);
