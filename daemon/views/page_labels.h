/* The labels by which a page can group, beside those that name a sample's thread. */
#pragma once

#include <stdio.h>

#include "proto/profile/profile.h"

struct page_labels {
	const struct profile *profile;
	struct string_vector keys;
	struct interner sets; /* each has a value for each key, with its NUL */
};

/* A label with very many values is left out, unless @wanted, which may be NULL, has its key. */
void page_labels_init(struct page_labels *labels, const struct profile *profile,
		      const struct string_vector *wanted);
void page_labels_deinit(struct page_labels *labels);

/* Returns the number of the sample's set of values. */
uint32_t page_labels_add(struct page_labels *labels, const struct profile_sample *sample);

/* Writes the members "labels" and "labelSets", each after a comma. */
void page_labels_write(const struct page_labels *labels, FILE *out);
