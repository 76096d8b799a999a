/* Finds the source files that a profile names. Whoever built the program chose those paths. */
#pragma once

#include "base/vector.h"

#define SOURCE_MAX_SIZE (16 * MIB)

struct source {
	char *path; /* where it was found */
	struct buffer text;
	uint64_t modified;
	bool is_guess; /* only the end of its path is as in the profile */
};

/*
 * Tries each of @folders, which are real paths, with less and less of @path; and @path itself.
 * Outside those folders, only a file that everybody may read is taken. Returns NULL, or why there
 * is none.
 */
const char *source_find(const char *path, const struct string_vector *folders, struct source *ret);
void source_deinit(struct source *source);
