/* Finds the source files that a profile names. The paths are untrusted. */
#pragma once

#include "base/vector.h"

#define SOURCE_MAX_SIZE (16 * MIB)

struct source {
	char *path; /* where it was found */
	struct buffer text;
	uint64_t modified;
	bool is_guess; /* only the end of its path is as in the profile */
};

struct source_search {
	const char *path;
	const struct string_vector *folders; /* real paths */

	/* Returns NULL, or why this is not the file. */
	const char *(*check)(struct source *source, const void *context);
	const void *context;
};

/*
 * Tries ever shorter suffixes of the path in each folder, and the path itself. Outside the folders,
 * a file that is not public is refused. Returns NULL, or why no file was found.
 */
const char *source_find(const struct source_search *search, struct source *ret);
void source_deinit(struct source *source);
