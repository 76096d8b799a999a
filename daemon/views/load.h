/* Load over time, for each value of a label, from a profile's timestamps. */
#pragma once

#include "proto/profile/noise.h"

/* A window of the history, or an equal part of a snapshot. Steps are sorted by their start. */
struct load_step {
	uint64_t start, length;
};

struct load_row {
	char *name; /* NULL for all the values that have no row */
	double total;
	double *values; /* by step */
};

struct load {
	VECTOR(struct load_step) steps;
	VECTOR(struct load_row) rows; /* from the busiest; the last has no name */
	uint64_t start, end;
	double weight; /* of a sample, or 0 */
};

/* A level, such as memory in use, is multiplied by its step's nanoseconds, like a rate. */
void load_make(struct load *load, const struct profile *profile, const char *key);
void load_deinit(struct load *load);
