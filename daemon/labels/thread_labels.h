/* Turns what a program has said of a thread into labels. All of it is untrusted. */
#pragma once

#include "bpf/abi/label_source.h"
#include "proto/profile/labels.h"

/* Of a key that a program must not set, such as service_name. */
#define RESERVED_PREFIX "program_"

struct thread_labels {
	struct label_vector labels;
	bool is_cut; /* there were more, or longer ones */
	VECTOR(char *) owned;
};

struct attribute_names {
	const char *(*find)(const void *context, size_t index); /* NULL if there is none */
	const void *context;
};

/* @found is a struct found_labels that may be cut short, or empty. */
size_t thread_labels_keys_needed(const struct buffer *found);

/* @reserved has the keys that the configuration gives to samples. @ret starts zeroed. */
void thread_labels_make(const struct buffer *found, struct attribute_names names,
			const struct string_vector *reserved, struct thread_labels *ret);

void thread_labels_deinit(struct thread_labels *labels);
