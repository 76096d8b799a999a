/* Asks the kernel side which threads there are, and what state each is in. */
#pragma once

#include "daemon/dump/dump.h"
#include "daemon/kernel/sampler.h"

/*
 * Updates the dump's threads. The first call adds to @timeline a probe for each process that may be
 * selected: a sample with no stack, which reaches its kind only if the process is selected.
 */
int dump_list_threads(struct dump *dump, const struct sampler_maps *maps,
		      struct timeline *timeline);

static inline bool sample_is_probe(const struct sample *sample)
{
	return !sample->record.weight && !sample->is_sleeper &&
	       sample->record.stop == STOP_MOVED_ON;
}
