/*
 * Takes a sample the rest of the way: judges it, checks the frames that the kernel side walked
 * against the mappings of its moment, and walks on over its stack copy. Any step may have to wait
 * for a file, so a walk can be put down and taken up again.
 */
#pragma once

#include "daemon/host/processes/processes.h"
#include "daemon/kinds/wall/wall.h"

enum walk_verdict {
	VERDICT_PENDING,
	VERDICT_WANTED,
	VERDICT_UNWANTED,
	VERDICT_WITHHELD, /* an exclusion depends on what is not known, so only its weight counts */
};

struct walk {
	struct sample *sample;
	struct space *space;
	bool inherited;
	enum walk_verdict verdict;
	bool has_used_space; /* so that it may point into it */
	bool is_runtime_checked;
	bool has_looked;	      /* for its process's context */
	bool is_confirmed;	      /* as a sleeper, or found to have run */
	struct peek *peek;	      /* or NULL */
	struct attachment attachment; /* if its interpreted frames can be believed */
	size_t memory;
	VECTOR(struct mapping *) mappings; /* of the user frames that have been checked */
};

struct walker {
	struct processes *processes;
	struct jits *jits;
	struct window *window;
	uint64_t horizon;
	struct window *extras[MAX_EXTRA_WINDOWS]; /* those that are open get each sample too */
	struct window *closing;			  /* or NULL */
	uint64_t closing_time;			  /* it gets the samples up to this */
	const struct string_vector *reserved_keys;

	/* For sleepers. */
	struct wall *wall;
	struct piece_taker piece_taker;
	uint64_t seed;
	size_t peeks;
};

/* Takes @sample, which is the timeline's current event. */
struct walk walk_begin(const struct walker *walker, struct sample *sample);

/* Returns true once the sample is in the window or dropped, and the walk is freed. */
bool walk_advance(struct walker *walker, struct walk *walk);

/* Frees the spare room of a walk that is going to wait. */
void walk_trim(struct walk *walk);

/* Frees the stack copy. The stack will end at the frame where the walk stands. */
void walk_drop_copy(struct walk *walk);

/* Ends a walk that cannot wait any longer with what it has. */
void walk_abandon(struct walker *walker, struct walk *walk);
