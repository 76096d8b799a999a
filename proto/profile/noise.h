/*
 * Tells a change from sampling noise. A count of samples is taken to vary as a Poisson count does,
 * which overstates the noise of a thread that is always busy.
 */
#pragma once

#include "proto/profile/quantity.h"

enum side {
	SIDE_NOW,
	SIDE_BASE,
	SIDE_COUNT,
};

/* The square of the standard deviations past which one change that is looked at counts as real. */
#define NOISE_LIMIT 9

/* What one sample adds to the default type. It is 0 for values that are not known to be sampled. */
struct noise {
	double weights[SIDE_COUNT];
};

/* @base_scale is what normalizing has multiplied the base by, or 0. */
struct noise noise_find(const struct profile *profile, double base_scale);

/* The variance of the change between @sides, if nothing has changed. */
double noise_variance(struct noise noise, const uint64_t *sides);

bool noise_explains(struct noise noise, const uint64_t *sides);

/* The limit in place of NOISE_LIMIT that the largest of @count changes passes in 1 of 50 trials. */
double noise_limit_among(size_t count);

/* A scale, and the decimals of a share of @whole, whose last digit is about one sample or more. */
struct scale noise_scale(struct noise noise, const char *unit, uint64_t largest);
int noise_share_decimals(struct noise noise, uint64_t whole);

/* Sets the totals of the default type. */
void sides_sum(const struct profile *profile, uint64_t *ret);

static inline int64_t sides_change(const uint64_t *sides)
{
	return (int64_t)(sides[SIDE_NOW] - sides[SIDE_BASE]);
}
