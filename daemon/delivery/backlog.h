/* The windows of a store that the backend is owed. It belongs to the pusher's thread. */
#pragma once

#include "daemon/store/store.h"

/* Why a window is given up on. */
#define LOSSES(X)                                                             \
	X(EXPIRED, "expired")	    /* past --push-max-age */                 \
	X(REFUSED, "refused")	    /* by the backend, in whole or in part */ \
	X(EVICTED, "evicted")	    /* from the store, before it was sent */  \
	X(UNREADABLE, "unreadable") /* its file is damaged */

#define WINDOW_ENUMERATOR(name, text) WINDOW_##name,

/* How a window leaves the backlog. */
enum window_result {
	WINDOW_DELIVERED,
	WINDOW_EMPTY,
	LOSSES(WINDOW_ENUMERATOR) WINDOW_RESULTS
};

#define WINDOW_FIRST_LOSS (WINDOW_EMPTY + 1)

struct pending_window {
	uint64_t sequence;
	int64_t ended;	 /* as in a stored_window */
	uint64_t middle; /* likewise */
	struct ranges done;
	bool is_fresh; /* it is the newest of its kind, and has not failed */
	bool is_active;
	bool was_refused; /* a part of it has been given up */

	uint64_t tried_at;
	uint64_t resume; /* the next try starts after the part that failed */
	bool has_failed;
	uint64_t accepted_before; /* by the backend in all, when this one last failed */
	unsigned int strikes;	  /* failures that seem to be its own fault */
	uint64_t not_before;
	unsigned int refusals; /* tries that were refused though others had got through */
	struct ranges refused; /* the first place of each part that was */
};

struct backlog {
	struct store *store; /* only backlog_refresh() and backlog_save() need one */
	VECTOR(struct pending_window) windows; /* by sequence */
	uint64_t next;
	uint64_t newest[KIND_COUNT];
	bool has_seen_own; /* a window of this run, after which sequences have no gaps */
	bool has_changed;  /* since it was saved */
	bool is_new;	   /* no position says that older windows were ever owed */
	uint64_t results[WINDOW_RESULTS];
	struct range expired; /* covers the middles of expired windows; its reader empties it */
};

void backlog_deinit(struct backlog *backlog);

/* Takes up the store's new windows, and gives up those that are too old or have gone. */
void backlog_refresh(struct backlog *backlog, uint64_t max_age, uint64_t boot_now);

/* NULL if it is not owed. Valid until the backlog changes. */
struct pending_window *backlog_find(const struct backlog *backlog, uint64_t sequence);

void backlog_settle(struct backlog *backlog, struct pending_window *window,
		    enum window_result result);

/* Does nothing if nothing has changed. */
void backlog_save(struct backlog *backlog);
