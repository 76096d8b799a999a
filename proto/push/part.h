/* Copies samples of a profile into a smaller one, in the shape that backends store. */
#pragma once

#include "proto/profile/labels.h"
#include "proto/profile/profile.h"

/* Pyroscope's default. It would cut off the leaf end of a deeper stack. */
#define PART_MAX_DEPTH 1000
#define FRAMES_LEFT_OUT "[frames left out]"

/* Which of a span's ids stay on its samples. Each value is the count of ids kept. */
enum span_labels {
	SPAN_LABELS_NONE,
	SPAN_LABELS_SPAN,
	SPAN_LABELS_SPAN_AND_TRACE,
};

struct part {
	struct profile *profile;	  /* has the types that its kind pushes */
	uint8_t types[PROFILE_MAX_TYPES]; /* the whole profile's number of each */
	enum span_labels span_labels;
	struct interner frames;
	/* Indexed by a number in the whole profile: the number in the part plus 1, or 0. */
	uint32_t *locations, *functions, *mappings;
	VECTOR(struct profile_line) lines;
	struct u32_vector stack;
	VECTOR(struct profile_label) labels;
	uint32_t label_set;
};

/* The part's time is @delay after that of the whole. */
void part_begin(struct part *part, const struct profile *whole, uint64_t delay);

/* Like part_begin(), for those types of @whole whose bits are set in @types; at least one. */
void part_begin_types(struct part *part, const struct profile *whole, uint64_t delay,
		      uint64_t types);
void part_end(struct part *part);

/* The samples that are added from now on get @labels, and keep only their span labels. */
void part_set_labels(struct part *part, const struct label_vector *labels);

void part_add(struct part *part, const struct profile *whole, uint32_t sample);
