/* What all kinds share in adding a sample to a window: its labels, and how much of it is kept. */
#pragma once

#include "daemon/window/window.h"

/* What a sample keeps. As memory runs out, it loses these in turn. */
enum keeping {
	KEEPS_NOTHING,
	KEEPS_NAMES,
	KEEPS_STACK,
	KEEPS_IDS,
	KEEPS_THREAD_LABELS,
};

/* A sample that is being added. Its locations are in window->stack. */
struct entry {
	const struct finished_sample *finished;
	enum keeping keeping;
};

/* What a thread of a wall profile does. All but the state may be absent. */
struct activity {
	const char *state;
	const char *wait;
	const char *woken_by;
	uint32_t holder; /* see wait_labels.h */
};

enum keeping keeping_choose(const struct window *window);
bool window_keeps_moment(const struct window *window);

/* Each returns the number of a set of labels. @activity may be NULL. */
uint32_t entry_labels(struct window *window, struct entry entry, bool of_thread,
		      const struct activity *activity);
/* For samples of no known process. */
uint32_t entry_other_labels(struct window *window, const char *name,
			    const struct activity *activity);

/*
 * Adds a sample with window->stack, and returns its number. Until the window closes, moments are by
 * CLOCK_MONOTONIC. A @time of 0 gives none.
 */
uint32_t entry_add(struct window *window, uint32_t labels, const int64_t *values, uint64_t time);
