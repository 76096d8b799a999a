#include "daemon/store/rollup_plan.h"

#include "base/clock.h"

/* Fewer windows are read quickly enough. */
#define FEWEST_WINDOWS 4

/* Each period is a multiple of the one before. The shares add up to less than 1. */
static const struct level {
	uint64_t period;
	unsigned int share; /* a rollup may take this fraction of its windows' size */
} levels[] = {
	{ .period = 5 * MINUTE, .share = 2 },
	{ .period = 15 * MINUTE, .share = 4 },
	{ .period = HOUR, .share = 8 },
	{ .period = 4 * HOUR, .share = 16 },
};

static uint64_t period_number(const struct window_file *file, uint64_t period)
{
	return (file->time + file->duration / 2) / period;
}

static bool is_known(const struct rollup_files *known, const struct window_file *first,
		     const struct window_file *last)
{
	const struct rollup_file key = { .first = first->sequence, .last = last->sequence };

	return known->count &&
	       bsearch(&key, known->items, known->count, sizeof(key), rollup_compare);
}

/* The newest run may still grow, and retention may be about to shorten the oldest. */
static void level_plan(const struct level *level, const struct window_files *windows,
		       const struct rollup_files *known, struct rollup_files *ret)
{
	const struct window_file *first = windows->items;
	uint64_t size = 0;

	vector_foreach(next, windows) {
		const struct window_file *last = next - (next > first);

		if (period_number(next, level->period) == period_number(first, level->period)) {
			size += next->size;
			continue;
		}
		/* A run that lies in one shorter period has its rollup from that level. */
		if (first != windows->items && next - first >= FEWEST_WINDOWS &&
		    (level == levels || period_number(first, level[-1].period) !=
						period_number(last, level[-1].period)) &&
		    !is_known(known, first, last)) {
			vector_push(ret, rollup_of(first, next - first));
			vector_last(ret)->size = size / level->share;
		}
		first = next;
		size = next->size;
	}
}

void rollups_plan(const struct window_files *windows, const struct rollup_files *known,
		  struct rollup_files *ret)
{
	for (const struct level *level = levels; level < levels + ARRAY_SIZE(levels); level++)
		level_plan(level, windows, known, ret);
}
