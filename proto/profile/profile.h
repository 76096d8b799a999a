/*
 * A profile in memory: what every format is written from. Everything is numbered from 0 in order
 * of arrival. String 0 is empty, and every string is valid UTF-8 without control characters.
 */
#pragma once

#include "base/cleanup.h"
#include "base/interner.h"

#define PROFILE_MAX_TYPES 32
#define PROFILE_MAX_STRING 4096
#define PROFILE_NONE UINT32_MAX

/* The values of a type add up to at most this, signs aside, so that no sum of them overflows. */
#define PROFILE_MAX_SUM (1UL << 62)

/* The root frames of stacks that are not whole begin like this. */
#define PROFILE_TRUNCATED "[truncated: "
#define PROFILE_FRAMES_MISSING "[interpreted frames missing]"

/* In pprof, the label of a sample that was taken at a known time, in nanoseconds since 1970. */
#define PROFILE_TIME_KEY "timestamp"

/* As in Go's pprof, the base of a difference has this label, and its values are negated. */
#define PROFILE_BASE_KEY "pprof::base"

/* The upper half of the address space. */
#define PROFILE_KERNEL_START (1UL << 63)

struct profile_type {
	uint32_t name;
	uint32_t unit;
};

struct profile_mapping {
	uint64_t start;
	uint64_t limit;
	uint64_t offset;
	uint32_t path;
	uint32_t build_id;
	uint32_t is_kernel;
	uint32_t is_unnamed; /* its functions have placeholder names, such as libfoo+0x10 */
};

/* Comments that count the addresses that were not symbolized in time. A number follows each. */
#define WITHOUT_DWARF_COMMENT "addresses without their lines and inlined calls: "
#define UNNAMED_COMMENT "addresses without their names: "

/* The same for the windows in which the CPU limit lowered the rate. */
#define THINNED_COMMENT "windows at a lowered rate: "

/* @name, @symbol and @file are indices into the profile's strings. */
struct profile_function {
	uint32_t name;
	uint32_t symbol;
	uint32_t file;
	uint32_t start_line;
};

struct profile_line {
	uint32_t function;
	uint32_t line;
};

struct profile_location {
	uint64_t address;
	uint32_t mapping; /* or PROFILE_NONE */
	uint32_t lines;	  /* set before the profile is written */
};

/* A view of a location's lines, at least one, from the innermost inlined call. */
struct profile_lines {
	const struct profile_line *items;
	size_t count;
};

/* The label is numeric if @text is 0. */
struct profile_label {
	uint32_t key;
	uint32_t text;
	int64_t number;
};

/* A view of one sample, valid until the profile changes. */
struct profile_sample {
	const uint32_t *locations; /* from the leaf */
	size_t depth;
	const struct profile_label *labels;
	size_t label_count;
	uint32_t label_set;
	const int64_t *values;
};

/* A timestamp for a share of a sample's values. The shares need not add up to the whole. */
struct profile_moment {
	uint64_t time; /* by CLOCK_REALTIME */
	uint32_t sample;
	uint32_t share;
};

struct profile_share {
	uint64_t spread; /* the share accrued at most this long after the timestamp */
	int64_t values[];
};

struct profile {
	struct profile_type types[PROFILE_MAX_TYPES];
	size_t type_count;
	size_t default_type;
	struct profile_type period_type;
	uint64_t period;
	uint64_t time; /* of its start, by CLOCK_REALTIME */
	uint64_t duration;
	uint64_t end; /* only of a merged profile, whose @duration is a sum; else 0 */

	struct interner strings;
	struct interner mappings;
	struct interner functions;
	struct interner line_sets;
	size_t line_count; /* repeats included */
	VECTOR(struct profile_location) locations;
	struct interner label_sets;
	struct interner samples; /* a label set's number, then locations */
	VECTOR(int64_t) values;
	VECTOR(struct profile_moment) moments;
	struct interner shares;
	uint32_t main_mapping;
	struct u32_vector comments; /* strings */

	struct buffer scratch;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);
DEFINE_CLEANUP(struct profile, profile_destroy)

/* Each interns its argument, and returns the number. @text may be any bytes. */
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_bytes(struct profile *profile, const void *text, size_t size);
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const char *name, const char *symbol,
			      const char *file, uint32_t start_line);

/* @function has the numbers of @strings, which must be inert and within the limit already. */
uint32_t profile_copy_function(struct profile *profile, const struct interner *strings,
			       struct profile_function function);

uint32_t profile_add_lines(struct profile *profile, const struct profile_line *lines, size_t count);

/* The lines of a location that has only a name. */
uint32_t profile_add_name(struct profile *profile, const char *name);
uint32_t profile_add_labels(struct profile *profile, const struct profile_label *labels,
			    size_t count);

/* Locations are not deduplicated. */
uint32_t profile_add_location(struct profile *profile, struct profile_location location);

struct profile_type profile_type(struct profile *profile, const char *name, const char *unit);

/* Adds @values, one for each type, to the sample with these labels and this stack. */
uint32_t profile_add_sample(struct profile *profile, uint32_t labels, const uint32_t *locations,
			    size_t depth, const int64_t *values);

/* Gives a timestamp to @values, which have been added to the sample already. */
void profile_add_moment(struct profile *profile, uint32_t sample, uint64_t time, uint64_t spread,
			const int64_t *values);

/* The part of each sample's values that has no timestamp, laid out as @values. Free it. */
int64_t *profile_untimed_values(const struct profile *profile);

/* The number of the first sample type with this name, or PROFILE_NONE. */
uint32_t profile_find_type(const struct profile *profile, const char *name);

/* Whether any value is below zero, and so belongs to a base. */
bool profile_is_difference(const struct profile *profile);
bool profile_has_negative(const struct profile *profile, size_t type);

struct profile_sample profile_sample(const struct profile *profile, uint32_t number);

/* The sample's label with this key, or NULL. */
const struct profile_label *profile_label(const struct profile *profile,
					  const struct profile_sample *sample, const char *key);

/* Whether any sample has it. */
bool profile_has_label(const struct profile *profile, const char *key);

/* That label's number, or 0. */
int64_t profile_label_number(const struct profile *profile, const struct profile_sample *sample,
			     const char *key);

/* That label's text, or "". */
const char *profile_label_text(const struct profile *profile, const struct profile_sample *sample,
			       const char *key);

/* Appends that label's text or number. Returns false if the sample lacks it. */
bool profile_label_format(const struct profile *profile, const struct profile_sample *sample,
			  const char *key, struct buffer *out);

struct profile_lines profile_line_set(const struct profile *profile, uint32_t set);
struct profile_lines profile_location_lines(const struct profile *profile, uint32_t location);

/* NULL for a location in no mapping. */
const struct profile_mapping *profile_location_mapping(const struct profile *profile,
						       uint32_t location);

/* Bytes in memory, which also bounds the profile's size in any binary format. */
size_t profile_memory(const struct profile *profile);

static inline const char *profile_string(const struct profile *profile, uint32_t number)
{
	return interner_get(&profile->strings, number);
}

static inline const struct profile_function *profile_function(const struct profile *profile,
							      uint32_t number)
{
	return interner_get(&profile->functions, number);
}

static inline uint32_t profile_sample_count(const struct profile *profile)
{
	return interner_count(&profile->samples);
}

static inline const struct profile_share *profile_share(const struct profile *profile,
							const struct profile_moment *moment)
{
	return interner_get(&profile->shares, moment->share);
}

static inline uint64_t profile_end(const struct profile *profile)
{
	return profile->end ?: profile->time + profile->duration;
}

/* Adds @value without its sign to *@sum. Returns whether that stays within PROFILE_MAX_SUM. */
static inline bool profile_sum_add(uint64_t *sum, int64_t value)
{
	uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;

	if (size > PROFILE_MAX_SUM - *sum)
		return false;
	*sum += size;
	return true;
}
