/* Times a uprobe's trap on this machine, which the run time of its program leaves out. */
#pragma once

#include "daemon/kernel/programs.h"

/*
 * Probes a function of lsprofd's own, and gives the CPU time of one hit with warm caches. Returns
 * the probe's descriptor, which is slow to close, or an error of daemon/kernel/uprobes.h.
 */
int trap_time_measure(const struct sampler_maps *maps, uint64_t *ret);
