/*
 * Copies locations from one profile to another, with all that they refer to. They are listed first
 * and copied together, since interning into a large profile is quick only in batches.
 */
#pragma once

#include "proto/profile/profile.h"

/* How finely frames are told apart. Less detail gives a smaller profile. */
enum detail {
	DETAIL_FUNCTIONS,
	DETAIL_LINES,
	DETAIL_ADDRESSES,
};

/* Maps the numbers of one table of @from to those of @to. */
struct remap {
	uint32_t *numbers; /* in @to, once copied */
	bool *is_wanted;
	struct u32_vector wanted;
};

struct frame_copy {
	const struct profile *from;
	struct profile *to;
	struct interner *known; /* the locations of @to */
	enum detail detail;
	struct remap strings, functions, line_sets, locations;
	uint32_t *mappings; /* numbers plus 1, or 0 */
	struct interner_batch batch;
};

/* The first four fields must be set. */
void frame_copy_init(struct frame_copy *copy);
void frame_copy_deinit(struct frame_copy *copy);

void frame_copy_want(struct frame_copy *copy, const uint32_t *locations, size_t count);

/* Copies what is wanted, and fills in locations.numbers. Call this once. */
void frame_copy_run(struct frame_copy *copy);

/* These copy one entry immediately, and return its number in @to. */
uint32_t frame_copy_string(struct frame_copy *copy, uint32_t number);
uint32_t frame_copy_mapping(struct frame_copy *copy, uint32_t number);
