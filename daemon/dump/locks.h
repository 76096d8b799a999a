/* Finds the locks that threads wait for, their holders, and the cycles among those. */
#pragma once

#include "daemon/dump/dump.h"
#include "daemon/inspect/opener.h"
#include "daemon/kernel/sampler.h"

/* Also gives threads the names that their runtimes know. Call dump_take_stacks() first. */
int dump_find_locks(struct dump *dump, const struct sampler_maps *maps, struct opener *opener);
