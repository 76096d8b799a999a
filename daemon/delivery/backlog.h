/* The windows of a store that are still to be delivered. One thread uses a backlog. */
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
	int64_t ended;	    /* by CLOCK_BOOTTIME */
	uint64_t middle;    /* by CLOCK_REALTIME */
	struct ranges done; /* the places of the samples that need no more sending */
	bool is_fresh;	    /* it is the newest of its kind, and has not failed */
	bool is_active;	    /* an upload of it is under way */
	bool was_refused;   /* a part of it has been given up */

	uint64_t tried_at;
	uint64_t resume; /* the place after the part that failed, where the next try starts */
	bool has_failed;
	uint64_t accepted_before; /* pacing.accepted when this window last failed */
	unsigned int strikes;	  /* failures while other windows got through */
	uint64_t not_before;	  /* the end of its own backoff */
	unsigned int refusals;	  /* tries that were refused though others had got through */
	struct ranges refused;	  /* the first place of each refused part */
};

struct backlog {
	struct store *store; /* only backlog_refresh() and backlog_save() need one */
	VECTOR(struct pending_window) windows; /* by sequence */
	uint64_t next;		     /* the first sequence that is not yet taken from the store */
	uint64_t newest[KIND_COUNT]; /* sequences */
	bool has_seen_own;	     /* a window of this run, after which sequences have no gaps */
	bool has_changed;	     /* since the position was saved */
	bool is_new;		     /* no position says that older windows were ever pending */
	uint64_t results[WINDOW_RESULTS];
	struct range expired; /* covers the middles of expired windows; its reader empties it */
};

void backlog_deinit(struct backlog *backlog);

/* Adds the store's new windows, and drops the windows that are too old or have left the store. */
void backlog_refresh(struct backlog *backlog, uint64_t max_age, uint64_t boot_now);

/* NULL if that window is not pending. Valid until the backlog changes. */
struct pending_window *backlog_find(const struct backlog *backlog, uint64_t sequence);

/* Removes @window, and counts it under @result. */
void backlog_settle(struct backlog *backlog, struct pending_window *window,
		    enum window_result result);

/* Writes the position to the store, if the backlog has changed. */
void backlog_save(struct backlog *backlog);
