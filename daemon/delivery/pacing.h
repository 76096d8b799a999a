/* Backoff and rate limits: which window to send next, and when. Nothing here does I/O. */
#pragma once

#include "daemon/delivery/backlog.h"
#include "daemon/delivery/transport.h"

struct pacing {
	uint64_t stop_at;      /* the deadline of a stop; or 0 */
	uint64_t accepted;     /* requests, since the start */
	unsigned int failures; /* of the backend, in a row */
	uint64_t failed_at;
	uint64_t backoff_until;
	uint64_t retry_after_until;
	uint64_t catch_up_at; /* when the next old window may start */
	uint64_t last_start;
	uint64_t rate_limited_until; /* a token bucket of weight, kept as a time */
	unsigned int slowdown;	     /* halvings of the rate, as of the last 429 */
	uint64_t throttled_at;
	uint64_t latency; /* of recent requests, nearer the longest */
};

/* What is in flight. */
struct traffic {
	size_t windows;
	size_t old_windows;
	size_t requests;
	size_t weight; /* of those requests, by profile_memory() */
};

/* The window to start on now, or NULL and the time at which to ask again. */
struct pending_window *pacing_choose(struct pacing *pacing, const struct backlog *backlog,
				     const struct traffic *traffic, uint64_t now,
				     uint64_t *again_at);

/* When a request of this @weight may start. NEVER means after another has ended, or too late. */
uint64_t pacing_start_time(const struct pacing *pacing, const struct traffic *traffic,
			   size_t weight, uint64_t now);
void pacing_note_start(struct pacing *pacing, size_t weight, uint64_t now);

/* For a request that was accepted. */
void pacing_note_success(struct pacing *pacing, struct pending_window *window, uint64_t started,
			 uint64_t now);

/* During a stop, requests from before this time are sent again rather than waited for. */
uint64_t pacing_stall_cutoff(const struct pacing *pacing, uint64_t now);

/* Backs off after a failed try at a window that stays pending. Call it once for each try. */
void pacing_note_failure(struct pacing *pacing, struct pending_window *window,
			 const struct response *response, uint64_t now);

/* Backs off the window alone, after a try with parts that were refused while others got through. */
void pacing_note_refusal(struct pacing *pacing, struct pending_window *window, uint64_t now);

/* Forgets the failures, since the settings have changed or the daemon is stopping. */
void pacing_reset_backoff(struct pacing *pacing, struct backlog *backlog);
