/* The values of sample types, and times, for people to read. */
#pragma once

#include "proto/profile/profile.h"

/* A short string that is returned by value. */
struct phrase {
	char text[64];
};

/* One unit for all values of a table, so that its columns can be compared at a glance. */
struct scale {
	double divisor;
	const char *suffix;
	int decimals;
};

/* How many nanoseconds @unit is, or 0 if it is no unit of time. */
uint64_t unit_nanoseconds(const char *unit);

/* The scale that suits values up to @largest. */
struct scale scale_choose(const char *unit, uint64_t largest);

struct phrase scale_format(struct scale scale, int64_t value, bool with_plus);

/* "12.3%", or "-" if there is no whole. */
struct phrase share_format(int64_t part, uint64_t whole, bool with_plus);
struct phrase share_format_rounded(int64_t part, uint64_t whole, bool with_plus, int decimals);

/* Formats a CLOCK_REALTIME time as local time. */
struct phrase date_format(uint64_t time);

/* The same for a range, with the time zone. */
struct phrase dates_format(uint64_t start, uint64_t end);

static inline uint64_t magnitude(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}
