/* Drops samples and frames by their names. The four patterns act as those of Go's pprof do. */
#pragma once

#include <regex.h>

#include "proto/profile/frame_kind.h"

enum filter_pattern {
	FILTER_FOCUS,  /* keeps the samples that have a matching frame */
	FILTER_IGNORE, /* drops them */
	FILTER_HIDE,   /* drops the matching frames */
	FILTER_SHOW,   /* keeps only them */
	FILTER_PATTERN_COUNT,
};

/* A zeroed one changes nothing. */
struct filter {
	regex_t *patterns[FILTER_PATTERN_COUNT];
	const char *texts[FILTER_PATTERN_COUNT];
	unsigned int languages; /* a bit for each frame_kind to keep; 0 keeps all */
	bool drops_kernel;
};

/* Each returns NULL, or what to give instead. @text must outlive the filter. */
const char *filter_set_pattern(struct filter *filter, enum filter_pattern which, const char *text);
const char *filter_add_language(struct filter *filter, const char *name);
void filter_deinit(struct filter *filter);

bool filter_is_empty(const struct filter *filter);

/* Appends such as ", focus parse, python". */
void filter_describe(const struct filter *filter, struct buffer *out);

/* A frame matches by its function, its source file or its module. Emptied stacks are dropped. */
void filter_apply(const struct filter *filter, struct profile *profile);

/* Puts a frame KEY=VALUE for each of these labels at the root of each stack, the first outermost.
 */
void profile_add_label_frames(struct profile *profile, const struct string_vector *keys);
