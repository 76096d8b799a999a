/*
 * Splits a profile into the series that a backend stores, in parts that fit its limits. Samples are
 * put in an order that depends on the profile alone, and a part is a range of places in that order.
 * Saved delivery positions hold such ranges, so the order is part of the history's format.
 */
#pragma once

#include "base/ranges.h"
#include "proto/part.h"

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
	struct ranges done; /* left out */
	bool merges;	    /* all series share their parts, with their labels on the samples */
	bool (*goes_on_samples)(const struct label *label); /* or NULL */
	bool keeps_spans;				    /* on their samples */
};

/* Records in the profile which sample labels, beside service_name, tell its series apart. */
void series_keys_note(struct profile *profile, const struct string_vector *keys);

/* @labels has service_name first, unless the plan merges. It and @part last for the call. */
typedef void series_handler(const struct label_vector *labels, const struct profile *part,
			    struct range range, void *context);

void series_split(const struct profile *profile, const struct series_plan *plan,
		  series_handler *handle, void *context);
