/* Reads profiles. Their bytes are untrusted. */
#pragma once

#include "proto/profile/profile.h"

/* Frames in one stack, with its inlined calls. */
#define READ_MAX_DEPTH 65536

/* The values of a type add up to at most this, signs aside, so that no sum of them overflows. */
#define READ_MAX_SUM (1UL << 62)

/*
 * Each returns -EFBIG if the profile takes more than @limit bytes, decompressed or in memory;
 * -ENOTSUP for more than PROFILE_MAX_TYPES sample types; -ELOOP past READ_MAX_DEPTH; -EOVERFLOW
 * past READ_MAX_SUM; and else -EBADMSG if it is not valid.
 */

/* Gzipped or not. */
int pprof_read(const struct buffer *file, size_t limit, struct profile **ret);

/* Not gzipped. After -EBADMSG, *@bad_line is the number of the line. */
int folded_read(const struct buffer *file, size_t limit, struct profile **ret, size_t *bad_line);

/* Either format, gzipped or not. On failure, *@why says what is wrong with the file. Free it. */
int profile_read(const struct buffer *file, size_t limit, struct profile **ret, char **why);

/* Adds @value without its sign to *@sum. Returns whether that stays within READ_MAX_SUM. */
static inline bool read_sum_add(uint64_t *sum, int64_t value)
{
	uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;

	if (size > READ_MAX_SUM - *sum)
		return false;
	*sum += size;
	return true;
}
