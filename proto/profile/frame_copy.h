/*
 * Copies locations from one profile to another, with all that they refer to. Those that are wanted
 * go together, since a large profile's tables are quick only in batches.
 */
#pragma once

#include "proto/profile/profile.h"

/* How finely frames are told apart. The less, the smaller the result. */
enum detail {
	DETAIL_FUNCTIONS,
	DETAIL_LINES,
	DETAIL_ADDRESSES,
};

/* One kind of thing, by its numbers in the profile that it comes from. */
struct copied {
	uint32_t *numbers; /* in the other profile, once it is there */
	bool *is_wanted;
	struct u32_vector wanted;
};

struct frame_copy {
	const struct profile *from;
	struct profile *to;
	struct interner *known; /* the locations of @to */
	enum detail detail;
	struct copied strings, functions, line_sets, locations;
	uint32_t *mappings; /* numbers plus 1, or 0 */
	struct interner_batch batch;
};

/* The first four fields must be set. */
void frame_copy_init(struct frame_copy *copy);
void frame_copy_deinit(struct frame_copy *copy);

void frame_copy_want(struct frame_copy *copy, const uint32_t *locations, size_t count);

/* Called once. It fills in locations.numbers. */
void frame_copy_run(struct frame_copy *copy);

/* These copy one thing at once, and return its new number. */
uint32_t frame_copy_string(struct frame_copy *copy, uint32_t number);
uint32_t frame_copy_mapping(struct frame_copy *copy, uint32_t number);
