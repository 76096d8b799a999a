/* Reads pprof, gzipped or not. Its bytes are untrusted. */
#pragma once

#include "proto/profile.h"

/*
 * Returns -EFBIG if the profile takes more than @limit bytes, decompressed or in memory; -ENOTSUP
 * for more than PROFILE_MAX_TYPES sample types; and else -EBADMSG if it is not valid.
 */
int pprof_read(const struct buffer *file, size_t limit, struct profile **ret);
