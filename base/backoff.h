/* When to try again what has failed. A zeroed backoff allows a try at once. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

struct backoff {
	uint64_t retry_at;
	uint32_t failures; /* in a row */
};

/*
 * The pause doubles at every second failure, from @first up to @longest. So when trouble ends, the
 * next try is at most about a third of its length away.
 */
static inline void backoff_fail(struct backoff *backoff, uint64_t now, uint64_t first,
				uint64_t longest)
{
	uint64_t pause = first;

	for (uint32_t i = 0; i < backoff->failures / 2 && pause < longest; i++)
		pause *= 2;
	backoff->failures++;
	backoff->retry_at = now + MIN(pause, longest);
}

static inline bool backoff_allows(const struct backoff *backoff, uint64_t now)
{
	return now >= backoff->retry_at;
}
