/* The macros take any vector of structs that have a spot, in order of address. */
#pragma once

#include "base/vector.h"

/* A sampled address, and the range around it that its answer holds for. */
struct spot {
	uint64_t address;
	uint64_t low;
	uint64_t high;
};

/* Notes a boundary with the queries on each side, and gives the first that is not below it. */
#define boundary_note(queries, boundary)                                                     \
	({                                                                                   \
		uint64_t at_ = (boundary);                                                   \
		size_t next_ = at_ ? vector_upper_bound(queries, spot.address, at_ - 1) : 0; \
		if (next_ < (queries)->count && (queries)->items[next_].spot.low < at_)      \
			(queries)->items[next_].spot.low = at_;                              \
		if (next_ && (queries)->items[next_ - 1].spot.high > at_)                    \
			(queries)->items[next_ - 1].spot.high = at_;                         \
		next_;                                                                       \
	})

/* Passes each boundary on from its nearest query to those beyond. */
#define boundaries_spread(queries)                                                              \
	for (size_t i_ = 1, j_ = (queries)->count - 1; i_ < (queries)->count; i_++, j_--) {     \
		spot_narrow(&(queries)->items[i_].spot, (queries)->items[i_ - 1].spot.low,      \
			    UINT64_MAX);                                                        \
		spot_narrow(&(queries)->items[j_ - 1].spot, 0, (queries)->items[j_].spot.high); \
	}

static inline void spot_narrow(struct spot *spot, uint64_t low, uint64_t high)
{
	if (low > spot->low && low <= spot->address)
		spot->low = low;
	if (high < spot->high && high > spot->address)
		spot->high = high;
}
