/* Loads a file's unwind table when a sample needs it, and evicts the least recently sampled. */
#pragma once

#include "daemon/host/files/mapping.h"

/* Returns whether a walk can go through @mapping now, if only to stop. If not, a job is at it. */
bool mapping_prepare(struct files *files, struct mapping *mapping,
		     const struct mapping_route *route);

/* Whether a sample at @time must wait to step from @pc: a large file's CFI comes before the rest.
 */
bool mapping_awaits_rule(const struct files *files, const struct mapping *mapping, uint64_t pc,
			 uint64_t time);

/*
 * Fills in all of @ret but its range. Returns 0 if the kernel side is not to have it yet, and else
 * the time until which the answer holds.
 */
uint64_t mapping_region(const struct mapping *mapping, struct page_region *ret);

/* Whether it holds code that a program made while it ran. */
bool mapping_is_jit(const struct mapping *mapping);
