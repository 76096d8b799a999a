/*
 * For the kinds that report a level. What is live when a window closes may have been sampled in an
 * earlier window, so the stacks of live samples are carried from each window to the next.
 */
#pragma once

#include "daemon/window/window.h"

/* The entry of a sorted vector that begins with the allocation_key at @key, or NULL. */
#define key_find(v, key)                                                                          \
	((typeof((v)->items))((v)->count ? bsearch(key, (v)->items, (v)->count,                   \
						   vector_item_size(v), allocation_key_compare) : \
					   NULL))

struct carried {
	struct profile *profile; /* or NULL */
	struct live_allocations allocations;
};

void carried_deinit(struct carried *carried);

/* Adds @live_bytes to the values of @sample. */
typedef void level_adder(struct profile *profile, uint32_t sample,
			 const struct live_bytes *live_bytes);

/* Finishes @window, with what was live when it closed. Its list of that must be sorted. */
struct profile *carried_finish(struct carried *carried, struct window *window, level_adder *add);

/* Both lists must be sorted. An allocation whose stack was not kept counts for its process. */
const struct live_allocation *allocation_of(const struct live_allocations *allocations,
					    const struct live_bytes *live_bytes);

/* Keeps one allocation for each entry of live bytes that is left. */
void allocations_prune(struct live_allocations *allocations, const struct live_bytes_list *live);
