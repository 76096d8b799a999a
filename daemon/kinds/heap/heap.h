/*
 * Works out what is in use. The kernel side knows which sampled allocations are live, and a window
 * has the stacks of those that were made in it. The stacks of older ones are kept here.
 */
#pragma once

#include "daemon/window/window.h"
#include "daemon/kernel/sampler.h"

/* All but the first three start zeroed. */
struct heap {
	const struct shared_maps *maps;
	struct counters *counters;
	bool keeps_leaks; /* what any program has left at its exit or exec counts as in use */

	struct profile *older; /* or NULL */
	struct live_allocations older_allocations;
	struct heap_status told;
	uint64_t endings;     /* that have been dealt with */
	size_t allocations_left; /* in the open window, when those that were freed last went */
};

void heap_deinit(struct heap *heap);

/* Makes room in the kernel's table. All samples up to @settled must have been added. */
void heap_periodic(struct heap *heap, struct window *open, uint64_t settled);

/* Notes what is in use now, as @window closes at @time. */
void heap_close(struct heap *heap, struct window *window, uint64_t time);

/* Does as window_finish(), and adds what was in use. Call it for each window in turn. */
struct profile *heap_finish(struct heap *heap, struct window *window);
