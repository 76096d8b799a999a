/*
 * Turns the labels that a program has set on a thread into profile labels. All input is untrusted.
 */
#pragma once

#include "bpf/abi/label_source.h"
#include "proto/profile/labels.h"

/* Goes before a key that a program must not set, such as service_name. */
#define RESERVED_PREFIX "program_"

struct thread_labels {
	struct label_vector labels;
	bool is_cut; /* labels were dropped or truncated */
	VECTOR(char *) owned;
};

struct attribute_names {
	const char *(*find)(const void *context, size_t index); /* NULL if there is none */
	const void *context;
};

/*
 * The number of OpenTelemetry attribute names that @found needs. It is a struct found_labels that
 * may be truncated, or empty.
 */
size_t thread_labels_keys_needed(const struct buffer *found);

/* @reserved has the keys that the configuration gives to samples. @ret starts zeroed. */
void thread_labels_make(const struct buffer *found, struct attribute_names names,
			const struct string_vector *reserved, struct thread_labels *ret);

void thread_labels_deinit(struct thread_labels *labels);
