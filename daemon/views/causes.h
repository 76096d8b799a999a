/* Finds the few call paths that explain a difference. docs/regressions.md has the method. */
#pragma once

#include "proto/profile/noise.h"

#define MAX_CAUSES 5

/* The strings are the profile's. */
struct cause_frame {
	const char *name; /* NULL if there is no such frame */
	const char *file;
	const char *module;
	uint32_t line; /* or 0 */
};

/* A function, and its nearest caller in the program's own code. */
struct cause_call {
	struct cause_frame function, caller;
};

struct cause {
	uint64_t sides[SIDE_COUNT];
	struct cause_call deepest; /* the deepest frame that has nearly all of the change */
	struct cause_call entry;   /* where the change begins, if that is further up */
	struct cause_frame
		library; /* the dependency's frame through which the caller reaches the deepest */
	const char *service; /* or "" */
	bool has_other_services;
};

struct causes {
	struct cause items[MAX_CAUSES];
	size_t count;
};

/* Those that go the way of the total come first, and then the largest. */
void causes_find(const struct profile *profile, struct noise noise, struct causes *ret);
