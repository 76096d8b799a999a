/* What a kind of profile does beyond the common way of a sample. */
#pragma once

#include "daemon/kernel/sampler.h"
#include "daemon/samples/pending.h"

/* What a kind's state may point to. All of it outlives that state. */
struct kind_context {
	struct host *host;
	const struct sampler_maps *maps;
	const struct budget *budget;
	struct counters *counters;
	struct piece_taker piece_taker;
	bool has_command; /* whose processes are the subject */
	bool keeps_leaks; /* of processes that have ended, as in use */
};

/* Any function may be NULL. Each gets the state that create() has returned. */
struct kind_ops {
	void *(*create)(const struct kind_context *context);
	void (*destroy)(void *state);

	/* Sampling has just started. */
	int (*start)(void *state, struct window *first);

	/* Gets each sample in order of time, and returns whether it counts. Without it, those up to
	 * the stop do. */
	bool (*accept)(void *state, struct sample *sample);
	struct sample_hooks sample_hooks;

	/* Runs about once a second. All samples up to @settled have been added. */
	void (*periodic)(void *state, struct window *open, uint64_t settled);

	/* Takes note of what outlasts @window, which is about to close at @time. */
	void (*close)(void *state, struct window *window, uint64_t time, bool is_last);
	/* Whether the window gets only samples from before @time, and none that close() adds. */
	bool ends_before_close;

	/* Takes the place of window_finish(). It gets each window in turn. */
	struct profile *(*finish)(void *state, struct window *window);

	bool lists_threads; /* it needs the iterator over all threads */
	bool is_urgent;	    /* the rules that its samples wait for are read at once */

	const char *overflow_advice; /* for the log, when the kernel side's table is full */
};

extern const struct kind_ops cpu_ops, wall_ops, heap_ops, memory_ops;
