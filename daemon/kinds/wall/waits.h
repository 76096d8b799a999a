/*
 * Accounts for wall time. A wait comes in a sample as it ends. One that outlasts a window comes
 * before that too, as a sleeper, and no moment of it may count twice.
 */
#pragma once

#include "daemon/kernel/sampler.h"
#include "daemon/window/window.h"

/* All but the first five start zeroed. */
struct waits {
	const struct sampler_maps *maps;
	const struct definitions *definitions;
	size_t memory_limit; /* for the stacks of sleepers */
	uint64_t start;	     /* nothing before it counts, */
	uint64_t stop;	     /* nor after this */

	struct hashmap credits; /* by tid: up to when its wait has counted */
	size_t memory;
	uint64_t listed_at; /* when sleepers last were */
	uint64_t warmed_up_at;
	uint32_t warm_up_pid;
};

void waits_deinit(struct waits *waits);

/*
 * Starts every thread's clock. The sleepers that it adds have no weight: they get their processes'
 * files read before a long wait ends.
 */
int waits_start(struct waits *waits, struct timeline *timeline);

/* Adds the sleepers that have waited for @shortest or longer. */
void waits_list_sleepers(struct waits *waits, uint64_t shortest, struct timeline *timeline);

/* Call it for each sample, in order of time. Returns whether it is of any use. */
bool waits_take(struct waits *waits, struct sample *sample);

/*
 * Gives a sleeper its weight and returns true, unless its thread has run since. In that case the
 * sample at the end of the wait brings the weight.
 */
bool waits_confirm(struct waits *waits, struct sample *sample);

/* Keeps a sleeper's finished stack, so that its memory is read once however long it waits. */
void waits_keep(struct waits *waits, const struct sample *sample);

/*
 * A busy sample weighs all the time that its thread has run since its last sample. The sum is
 * exact, but some code is favoured, so this shares each thread's sum out evenly among its samples.
 */
void waits_even_out(struct window *window);
