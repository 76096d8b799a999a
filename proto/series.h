/* Splits a profile into the series that a backend stores, in parts that fit its limits. */
#pragma once

#include "base/macros.h"
#include "proto/profile.h"

/* Past these, the smallest services become "other", and the smallest series lose their labels. */
#define MAX_SERVICES 256
#define MAX_SERIES 1024

#define MAX_SERIES_LABELS 28
#define MAX_LABEL_VALUE 2048

/* Pyroscope's defaults, with room to spare in its burst of 2 MiB. */
#define PART_MAX_SAMPLES 16000
#define PART_MAX_DEPTH 1000
#define PART_MAX_SIZE (768 * KIB)

#define FRAMES_LEFT_OUT "[frames left out]"

struct label {
	const char *key;
	const char *value;
};

struct label_vector {
	VECTOR_FIELDS(struct label);
};

struct series_plan {
	struct label_vector fixed; /* on every series */
	struct string_vector keys; /* sample labels that, beside service_name, tell series apart */
};

/* @part has the default type alone and no sample labels. It and @labels last for the call. */
typedef void series_handler(const struct label_vector *labels, const struct profile *part,
			    void *context);

void series_split(const struct profile *profile, const struct series_plan *plan,
		  series_handler *handle, void *context);

/* The value for @key, or NULL. */
const char *label_vector_find(const struct label_vector *labels, const char *key);
