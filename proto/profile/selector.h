/* Chooses samples by their labels, as Prometheus chooses series. */
#pragma once

#include <regex.h>

#include "proto/profile/profile.h"

#define SELECTOR_MAX_TERMS 32

struct selector_term {
	char *key; /* the value lies in the same allocation */
	const char *value;
	regex_t *pattern; /* or NULL */
	bool is_negated;
};

/* A glob for a label, as a snapshot's selection has it. The strings are borrowed. */
struct selector_choice {
	const char *key;
	const char *glob;
	bool is_excluded;
};

/* A zeroed one chooses everything. */
struct selector {
	VECTOR_FIELDS(struct selector_term);
	VECTOR(struct selector_choice) choices; /* they add up, and an exclusion wins */
};

static inline bool selector_is_empty(const struct selector *selector)
{
	return !selector->count && !selector->choices.count;
}

/* Whether it looks at the label @key. */
bool selector_uses(const struct selector *selector, const char *key);

/* Appends such as ", comm=nginx". */
void selector_describe(const struct selector *selector, struct buffer *out);

/* Adds KEY=VALUE, KEY!=VALUE, KEY=~REGEX or KEY!~REGEX. Returns NULL, or what to give instead. */
const char *selector_add(struct selector *selector, const char *text);
void selector_deinit(struct selector *selector);

/* Whether all terms hold. A missing label is "", a number is its digits, a regex is anchored. */
bool selector_matches(const struct selector *selector, const struct profile *profile,
		      const struct profile_sample *sample);
