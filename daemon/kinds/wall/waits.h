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
	uint64_t rehearsed_at;
	uint32_t rehearsed_pid;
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

/* Gives a sleeper its weight, unless its thread has run: then the end of its wait brings that. */
bool waits_confirm(struct waits *waits, struct sample *sample);

/* Keeps a sleeper's finished stack, so that its memory is read once however long it waits. */
void waits_keep(struct waits *waits, const struct sample *sample);

/*
 * A busy sample brings all that its thread has run since the last. That is exact in sum, but
 * favours some code, so each thread's sum is shared out evenly among its samples.
 */
void waits_even_out(struct window *window);
