/* A profile's default type by service, as lines of "VALUE SERVICE", the largest first. */
#pragma once

#include "base/cursor.h"
#include "proto/profile/profile.h"

/* Past @limit bytes, the smallest services become "other". */
void summary_make(const struct profile *profile, size_t limit, struct buffer *out);

/* Takes the next line off @text, and replaces @service. Returns false at the end, or on failure. */
bool summary_next(struct cursor *text, uint64_t *value, struct buffer *service);
