/* Lists of labels. They do not own their texts. */
#pragma once

#include "base/vector.h"

#define SERVICE_KEY "service_name"
#define OTHER_SERVICE "other"
#define THREAD_STATE_KEY "thread_state"
#define TRACE_KEY "trace_id"
#define SPAN_KEY "span_id"
#define UNIT_KEY "unit"

#define MAX_LABEL_NAME 128
#define MAX_LABEL_VALUE 2048

struct label {
	const char *key;
	const char *value;
};

struct label_vector {
	VECTOR_FIELDS(struct label);
};

/* The value for @key, or NULL. */
const char *label_vector_find(const struct label_vector *labels, const char *key);

/* Adds a label, or replaces the one with this key. A NULL @value removes it. */
void label_vector_set(struct label_vector *labels, const char *key, const char *value);

/* Whether every backend accepts @text as a label's name. */
bool label_name_is_valid(const char *text);

/* A program's keys may have bytes that backends refuse, and in a series each of those is a _. */
bool label_names_match(const char *a, const char *b);

/* Whether lsprofd gives this label to each sample by its thread, so that users cannot. */
bool label_is_per_thread(const char *key);

/* Whether systemd-run made up the name of this unit, as in run-u17.service. */
bool unit_is_anonymous(const char *unit);

/* Whether the next login, start or connection would give this label another value. */
bool label_is_transient(const struct label *label);
