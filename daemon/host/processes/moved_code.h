/*
 * The kernel has no record for mremap, so code can take a file's place unseen. But the memory was
 * made executable at its first address, and has a record there. A runtime goes on to run such
 * memory. A process that runs none may have moved it, so a probe compares its mappings
 * with what is known of them.
 */
#pragma once

#include "daemon/host/processes/processes.h"

/* Counts a sample of the program @origin, and starts a probe if one is due. */
void moved_code_check(struct processes *processes, struct origin *origin,
		      const struct sample_record *record);
