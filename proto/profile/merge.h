/* Makes one profile of many, or the difference between two sets of them. */
#pragma once

#include "proto/profile/frame_copy.h"
#include "proto/profile/selector.h"
#include "proto/profile/shortfall.h"

struct merge_settings {
	const struct selector *selector; /* or NULL */
	enum detail detail;
	bool keeps_moments;
	bool spreads;	  /* values without a timestamp get their profile's time range */
	size_t limit;	  /* on memory; inlined calls count as frames */
	bool drops_empty; /* samples whose values are all zero */
	const struct string_vector *keys; /* of the labels to keep, or NULL for all */
};

struct merge {
	struct merge_settings settings;
	struct profile *profile; /* NULL until the first is added */
	struct interner locations;
	uint32_t lost_types; /* a bit for each sample type that some input lacked */
	uint64_t sums[PROFILE_MAX_TYPES];
	size_t frames;
	uint64_t base_time, base_end, base_duration;
	struct shortfall shortfall; /* of all inputs together */
	size_t inputs;
	size_t short_inputs; /* those that have a shortfall */
};

/*
 * Only the sample types that all profiles share are kept, and times become nanoseconds. A base goes
 * in last, with its values negated. Returns -EDOM if no type is left, -EFBIG past the limit, and
 * -EOVERFLOW as the readers do; the merge is then of no use.
 */
int merge_add(struct merge *merge, const struct profile *profile, bool is_base);

/* What counts against the limit. A profile must have been added. */
size_t merge_memory(const struct merge *merge);

/* Scales the base, type by type, to the total of the rest, unless that is 0. Returns the factor of
 * the default type. */
double merge_normalize(struct merge *merge);

/* Hands over the result. A profile must have been added. */
struct profile *merge_finish(struct merge *merge);
void merge_deinit(struct merge *merge);
