/* Reads profiles. Their bytes are untrusted. */
#pragma once

#include "proto/profile/profile.h"

/* Frames in one stack, with its inlined calls. */
#define READ_MAX_DEPTH 65536

/*
 * Each returns -EFBIG if the profile takes more than @limit bytes, decompressed or in memory;
 * -ENOTSUP for more than PROFILE_MAX_TYPES sample types; -ELOOP past READ_MAX_DEPTH; -EOVERFLOW
 * past PROFILE_MAX_SUM; and else -EBADMSG if it is not valid.
 */

/* Gzipped or not. */
int pprof_read(const struct buffer *file, size_t limit, struct profile **ret);

/* Not gzipped. After -EBADMSG, *@bad_line is the number of the line. */
int folded_read(const struct buffer *file, size_t limit, struct profile **ret, size_t *bad_line);

/* Either format, gzipped or not. On failure, *@why says what is wrong with the file. Free it. */
int profile_read(const struct buffer *file, size_t limit, struct profile **ret, char **why);
