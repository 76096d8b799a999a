/* A profile's values by source file and line. A line that recurs in a stack counts once. */
#pragma once

#include "proto/profile/profile.h"

struct tally {
	uint64_t self;
	uint64_t total;
	uint32_t last_sample; /* plus 1 */
};

struct line_count {
	struct tally tally;
	uint32_t line;
	const char *function; /* the first seen on this line; the profile's text */
};

struct file_count {
	struct tally tally;
	char *path;
	VECTOR(struct line_count) lines; /* in order */
};

struct line_counts {
	VECTOR(struct file_count) files; /* from the hottest */
	uint64_t sum;
	uint64_t passed_up;    /* from leaves without a line, to the self of a caller's line */
	uint64_t without_line; /* of stacks in which no frame has a line */
};

void line_counts_make(struct line_counts *counts, const struct profile *profile, size_t type);
void line_counts_deinit(struct line_counts *counts);
