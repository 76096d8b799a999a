/*
 * A profile in memory: what every format is written from. Everything is numbered from 0 in order
 * of arrival. String 0 is empty, and every string is valid UTF-8 without control characters.
 */
#pragma once

#include "base/cleanup.h"
#include "base/interner.h"

#define PROFILE_MAX_TYPES 4
#define PROFILE_MAX_STRING 4096
#define PROFILE_NONE UINT32_MAX

/* The root frames of stacks that are not whole begin like this. */
#define PROFILE_TRUNCATED "[truncated: "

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
	uint64_t is_kernel;
};

struct profile_location {
	uint64_t address;
	uint32_t mapping;  /* or PROFILE_NONE */
	uint32_t function; /* set before the profile is written */
};

/* It is a number if @text is 0. */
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
	const int64_t *values;
};

struct profile {
	struct profile_type types[PROFILE_MAX_TYPES];
	size_t type_count;
	size_t default_type;
	struct profile_type period_type;
	uint64_t period;
	uint64_t time; /* of its start, by CLOCK_REALTIME */
	uint64_t duration;

	struct interner strings;
	struct interner mappings;
	struct interner functions; /* of the strings that name them */
	VECTOR(struct profile_location) locations;
	struct interner label_sets;
	struct interner samples; /* a label set's number, then locations */
	VECTOR(int64_t) values;
	uint32_t main_mapping;

	struct buffer scratch;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);
DEFINE_CLEANUP(struct profile, profile_destroy)

/* Each returns the number of what it added, or of its equal. @text may be any bytes. */
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const char *name);
uint32_t profile_add_labels(struct profile *profile, const struct profile_label *labels,
			    size_t count);

/* Always makes a new one. */
uint32_t profile_add_location(struct profile *profile, struct profile_location location);

struct profile_type profile_type(struct profile *profile, const char *name, const char *unit);

/* Adds @values, one for each type, to the sample with these labels and this stack. */
void profile_add_sample(struct profile *profile, uint32_t labels, const uint32_t *locations,
			size_t depth, const int64_t *values);

struct profile_sample profile_sample(const struct profile *profile, uint32_t number);

/* The sample's label with this key, or NULL. */
const struct profile_label *profile_label(const struct profile *profile,
					  const struct profile_sample *sample, const char *key);

/* Its text, or "". */
const char *profile_label_text(const struct profile *profile, const struct profile_sample *sample,
			       const char *key);

const char *profile_function_name(const struct profile *profile, uint32_t function);

/* NULL for a location in no mapping. */
const struct profile_mapping *profile_location_mapping(const struct profile *profile,
						       uint32_t location);

/* It is more than the profile's size in any binary format. */
size_t profile_memory(const struct profile *profile);

static inline const char *profile_string(const struct profile *profile, uint32_t number)
{
	return interner_get(&profile->strings, number);
}

static inline const char *profile_location_name(const struct profile *profile, uint32_t location)
{
	return profile_function_name(profile, profile->locations.items[location].function);
}

static inline uint32_t profile_sample_count(const struct profile *profile)
{
	return interner_count(&profile->samples);
}
