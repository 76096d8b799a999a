/* The paths of source files, as text alone: the files are usually on another machine. */
#pragma once

#include "base/vector.h"

/* Replaces @out with @path, less its "." components, doubled slashes, and "NAME/.." pairs. */
void path_normalize(const char *path, struct buffer *out);

/* Orders paths from their ends, so that those with the longest common tails are neighbours. */
int path_compare_tails(const char *a, const char *b);

/* The number of whole components with which both paths end. */
size_t path_shared_components(const char *a, const char *b);

/* The last @count components of @path, or all of it. @count is at least 1. */
const char *path_tail(const char *path, size_t count);
