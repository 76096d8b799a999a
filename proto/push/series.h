/*
 * Splits a profile into the series that a backend stores, in parts that fit its limits. Each sample
 * has a place, in an order that depends on the profile alone. Saved delivery positions hold ranges
 * of places, so that order is part of the history's format. Labels that are not pushed join series
 * whose places lie apart, so a part may have several ranges.
 */
#pragma once

#include "base/ranges.h"
#include "proto/push/part.h"

/* Past these, the smallest services become "other", and the smallest series lose their labels. */
#define MAX_SERVICES 256
#define MAX_SERIES 1024

#define MAX_SERIES_LABELS 28

/* Pyroscope's defaults, with room to spare in its burst of 2 MiB. */
#define PART_MAX_SAMPLES 16000
#define PART_MAX_SIZE (768 * KIB)

struct series_plan {
	/* By profile_memory(); a part with one sample may be larger. NULL gives PART_MAX_SIZE. */
	size_t (*part_size)(const struct label_vector *labels, void *context);
	struct ranges done; /* places that are left out */
	bool merges;	    /* all series share their parts, with their labels on the samples */
	bool (*goes_on_samples)(const struct label *label); /* or NULL */
	enum span_labels span_labels;
	size_t max_labels; /* of a series, past which the last are left out; 0 is no limit */
	struct label_vector labels; /* set on every series, in place of its own with these keys */
};

/* Records in the profile which sample labels, beside service_name, tell its series apart. */
void series_keys_note(struct profile *profile, const struct string_vector *keys);

/* Valid only during the call of the handler. */
struct series_part {
	const struct label_vector *labels; /* service_name is first, unless the plan merges */
	const struct profile *profile;
	struct ranges places;
};

typedef void series_handler(const struct series_part *part, void *context);

void series_split(const struct profile *profile, const struct series_plan *plan,
		  series_handler *handle, void *context);
