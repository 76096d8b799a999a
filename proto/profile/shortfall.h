/* The addresses that were not symbolized in time, as a profile's comments count them. */
#pragma once

#include "proto/profile/profile.h"

/* Numbers of addresses. */
struct shortfall {
	uint64_t unnamed;
	uint64_t without_dwarf;
};

bool shortfall_is_comment(const char *comment);

/* Adds what the comments of @profile count to *@sum. Returns whether they count anything. */
bool shortfall_add(struct shortfall *sum, const struct profile *profile);

/* Adds a comment to @profile for each number that is not 0. */
void shortfall_note(struct shortfall shortfall, struct profile *profile);

/* Such as "some frames lack their names". @shortfall is not empty. */
const char *shortfall_describe(struct shortfall shortfall);
