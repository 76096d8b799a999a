/* Asks the kernel side about threads that are in the middle of a wait. */
#pragma once

#include "daemon/kernel/sampler.h"

/*
 * Adds a sample for each selected thread that has waited for @shortest or longer. It also starts
 * the clocks of threads that have not run since sampling began.
 */
int sleepers_list(const struct sampler_maps *maps, uint64_t shortest, struct timeline *timeline);

/* Whether the thread of such a sample has not run since. */
bool sleeper_is_still(const struct sampler_maps *maps, const struct sample *sample);
