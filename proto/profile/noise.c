#include "proto/profile/noise.h"

#include "base/text.h"

static const char *unit_of(const struct profile *profile, struct profile_type type)
{
	return profile_string(profile, type.unit);
}

/* A heap has no count of samples, but bytes between them, from which its objects follow too. */
static double period_count(const struct profile *profile, const int64_t *row)
{
	const char *shown = profile_string(profile, profile->types[profile->default_type].name);

	for (size_t i = 0; profile->period && i < profile->type_count; i++)
		if (profile->types[i].unit == profile->period_type.unit &&
		    strncmp(shown, profile_string(profile, profile->types[i].name),
			    strcspn(shown, "_")) == 0)
			return (double)magnitude(row[i]) / (double)profile->period;
	return 0;
}

struct noise noise_find(const struct profile *profile, double base_scale)
{
	uint32_t counted = profile_find_type(profile, "samples");
	double sums[SIDE_COUNT] = {}, counts[SIDE_COUNT] = {};
	struct noise noise = {};

	if (counted != PROFILE_NONE &&
	    !text_equal(unit_of(profile, profile->types[counted]), "count"))
		counted = PROFILE_NONE;
	for (size_t i = 0; i < profile->values.count; i += profile->type_count) {
		const int64_t *row = &profile->values.items[i];
		int64_t value = row[profile->default_type];

		if (!value)
			continue;
		sums[value < 0] += (double)magnitude(value);
		counts[value < 0] += counted == PROFILE_NONE ? period_count(profile, row) :
							       (double)magnitude(row[counted]);
	}
	for (enum side side = 0; side < SIDE_COUNT; side++)
		noise.weights[side] = counts[side] ? sums[side] / counts[side] : 0;
	noise.weights[SIDE_BASE] *= base_scale ?: 1;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		noise.weights[side] = noise.weights[side] ?: noise.weights[!side];
	return noise;
}

/* The best estimate of the common value weighs each side by the other's coarseness. */
double noise_variance(struct noise noise, const uint64_t *sides)
{
	return (double)sides[SIDE_NOW] * noise.weights[SIDE_BASE] +
	       (double)sides[SIDE_BASE] * noise.weights[SIDE_NOW];
}

bool noise_explains(struct noise noise, const uint64_t *sides)
{
	double change = (double)sides_change(sides);

	return change * change <= NOISE_LIMIT * noise_variance(noise, sides);
}

/* A line through the normal distribution's quantiles, for 16 to a million changes. */
double noise_limit_among(size_t count)
{
	return MAX(5.2 + 1.33 * (63 - __builtin_clzl(count | 1) + 0.5), NOISE_LIMIT);
}

static double coarsest_weight(struct noise noise)
{
	return MAX(noise.weights[SIDE_NOW], noise.weights[SIDE_BASE]);
}

struct scale noise_scale(struct noise noise, const char *unit, uint64_t largest)
{
	double weight = coarsest_weight(noise), step;
	/* A sample of 53 ms suits tenths of a second, and not milliseconds. */
	struct scale scale = scale_choose(unit, MAX(largest, (uint64_t)MIN(200 * weight, 1e18)));

	step = scale.divisor;
	for (int i = 0; i < scale.decimals; i++) {
		step /= 10;
		if (2 * step < weight)
			scale.decimals = i;
	}
	return scale;
}

int noise_share_decimals(struct noise noise, uint64_t whole)
{
	return (double)whole >= 500 * coarsest_weight(noise);
}

void sides_sum(const struct profile *profile, uint64_t *ret)
{
	ret[SIDE_NOW] = ret[SIDE_BASE] = 0;
	for (size_t i = profile->default_type; i < profile->values.count; i += profile->type_count)
		ret[profile->values.items[i] < 0] += magnitude(profile->values.items[i]);
}
