/* The services, processes and functions of a profile, ranked by its default type. */
#pragma once

#include "daemon/views/formats.h"
#include "proto/profile/functions.h"
#include "proto/profile/noise.h"

#define MAX_RANKED_LABELS 4

struct rank {
	const char *name;
	char *remark;	  /* which pid, or which file; or NULL */
	const char *file; /* of a function, like the next; else NULL */
	const char *module;
	enum frame_kind kind;
	uint32_t row; /* in the ranking's table of functions */
	uint64_t self[SIDE_COUNT];
	uint64_t total[SIDE_COUNT];
	bool self_is_noise, total_is_noise; /* only in a difference */
};

struct ranks {
	VECTOR_FIELDS(struct rank);
	const char *key;       /* the label, or NULL for functions */
	struct interner names; /* of the label's values */
};

/* The strings last as long as the ranking and the profile. */
struct ranking {
	/* By the view's keys, or else by service and process. Empty if no sample has the label. */
	struct ranks labels[MAX_RANKED_LABELS];
	size_t label_count;
	struct ranks functions;
	struct function_table table;
	uint64_t sums[SIDE_COUNT];
	bool is_difference;
	struct noise noise;
	const char *note; /* for the user, or NULL */
};

/* The largest come first; in a difference, the largest changes that are not noise. */
void ranking_make(struct ranking *ranking, const struct profile *profile, const struct view *view);
void ranking_deinit(struct ranking *ranking);

static inline bool ranking_is_noise(const struct ranking *ranking, const uint64_t *sides)
{
	return ranking->is_difference && noise_explains(ranking->noise, sides);
}
