/* Applies a selection to the processes that are running already. Later ones inherit it. */
#pragma once

#include "daemon/host/processes/processes.h"

/*
 * Sets the chosen pids and tids, and all descendants of the pids, in the kernel side's bitmaps.
 * @childless is a pid that is known to have none, or 0.
 */
void census_choose_ids(const struct selection *selection, uint32_t childless, uint64_t *chosen);

/* Notes each process that the sampler's selection chooses by name, and its descendants. */
void census_choose_names(struct processes *processes, uint32_t sampler);

/*
 * Repeats census_choose_names() after lost records, which may have told of chosen processes' forks.
 */
void census_periodic(struct processes *processes, uint64_t horizon);

/* Appends the processes of the chosen pids and tids, and the descendants of the pids. */
void census_list_ids(const struct selection *selection, struct u32_vector *ret);

/* The process that a thread belongs to, or 0 if there is no such thread. */
uint32_t census_process_of(uint32_t tid);
