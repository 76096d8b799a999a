/* The stages in which a sleeper's memory is read from outside, by the peeker. */
#pragma once

#include "daemon/kinds/wall/waits.h"
#include "daemon/samples/pending.h"

struct peeks {
	struct host *host;
	struct waits *waits;
	struct piece_taker piece_taker;
	uint64_t seed; /* of the keys of interpreted functions */
	size_t limit;  /* of @count; each peek holds a copy of a stack until its sample is finished
			*/

	size_t count;		     /* of samples that have a peek */
	VECTOR(struct peek *) queue; /* for the next batches */
	struct peek_batch *running;  /* or NULL */
};

/* Call it once every peek has been released. */
void peeks_deinit(struct peeks *peeks);

/*
 * Gets a sleeper's stack, and its interpreter's frames and labels as far as its files are known.
 * Call it before the native frames are unwound, and after, which may have met new files. Returns
 * false to wait.
 */
bool peek_advance(struct peeks *peeks, struct pending_sample *pending);

/* Whether waits_confirm() has been called for the sample. */
bool peek_has_confirmed(const struct pending_sample *pending);

/* Whether all that was asked for has been read, so that another read would find no more. */
bool peek_is_complete(const struct pending_sample *pending);

/* For a sample that has a peek and ends, however far it has come. */
void peek_release(struct peeks *peeks, struct pending_sample *pending);
