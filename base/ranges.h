/* A set of numbers, as sorted ranges that do not touch. A zeroed set is empty. */
#pragma once

#include "base/vector.h"

struct range {
	uint64_t first;
	uint64_t end; /* not in it */
};

struct ranges {
	VECTOR_FIELDS(struct range);
};

void ranges_add(struct ranges *ranges, struct range range);

/* How many numbers of @range are in the set. */
uint64_t ranges_overlap(const struct ranges *ranges, struct range range);

static inline uint64_t range_length(struct range range)
{
	return range.end - range.first;
}

static inline struct range range_of_one(uint64_t number)
{
	return (struct range){ number, number + 1 };
}
