/* When to send, and what, after what the backend has answered. It does no I/O. */
#pragma once

#include "daemon/delivery/backlog.h"
#include "daemon/delivery/transport.h"

struct pacing {
	uint64_t stop_at;      /* or 0 */
	uint64_t accepted;     /* requests, ever */
	unsigned int failures; /* of the backend, in a row */
	uint64_t failed_at;
	uint64_t paused_until;
	uint64_t told_to_wait_until;
	uint64_t catch_up_at;
	uint64_t last_start;
	uint64_t paid_until;   /* by the bytes that were sent */
	unsigned int slowdown; /* halvings of the rate, as of the last 429 */
	uint64_t throttled_at;
	uint64_t reply_time; /* of recent requests, nearer the longest */
};

/* What is on its way. */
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

/* Requests from before the time that it returns are better sent again than waited for. */
uint64_t pacing_stall_cutoff(const struct pacing *pacing, uint64_t now);

/* For a window that stays owed. Call it once for each try. */
void pacing_note_failure(struct pacing *pacing, struct pending_window *window,
			 const struct response *response, uint64_t now);

/* The same for a try with parts that were refused while others got through. */
void pacing_note_refusal(struct pacing *pacing, struct pending_window *window, uint64_t now);

/* Forgets the failures, since the settings have changed or the daemon is stopping. */
void pacing_reset_backoff(struct pacing *pacing, struct backlog *backlog);
