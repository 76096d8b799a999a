/* Turns pending windows into requests, and responses into progress, on one thread. */
#pragma once

#include "daemon/common/log.h"
#include "daemon/delivery/pacing.h"
#include "daemon/delivery/refusals.h"

struct push_report {
	uint64_t waiting; /* windows */
	uint64_t results[WINDOW_RESULTS];
	uint64_t requests[OUTCOME_COUNT];
	uint64_t bytes;		  /* that were accepted */
	uint64_t last_success;	  /* by CLOCK_REALTIME; or 0 */
	uint64_t last_failure;	  /* likewise */
	enum outcome outcome;	  /* of that failure */
	char reason[REASON_SIZE]; /* likewise */
};

struct upload;

/* Where the backlog's windows are. @read fails as store_read() does. */
struct window_source {
	int (*read)(void *context, uint64_t sequence, size_t limit, struct profile **ret);
	void *context;
};

struct sender {
	struct endpoint endpoint;
	struct window_source source;
	struct label_vector labels; /* borrowed; as in a series_plan */
	size_t read_limit;
	bool is_quiet; /* the caller reports failures */

	struct transport *transport;
	struct backlog backlog;
	struct pacing pacing;
	struct series_notes notes;
	struct refusals refusals;
	VECTOR(struct upload *) uploads;
	struct traffic traffic;
	struct push_report report; /* without waiting and results, which the backlog has */

	struct log_gate gate;
	uint64_t failing_since; /* or 0 */
	uint64_t failed_at;	/* the last failure of that outage */
	bool has_logged_outage;
	bool was_answered; /* ever, with any status */
};

void sender_deinit(struct sender *sender);

/* Starts the requests that pacing allows. Returns when to call again, which may be @now. */
uint64_t sender_send(struct sender *sender, uint64_t now);

/* Takes the responses that have come, and times out the requests from before @cutoff. */
void sender_receive(struct sender *sender, uint64_t cutoff, uint64_t now);

/* Takes @endpoint. Requests in flight go on; the others are encoded anew. */
void sender_set_endpoint(struct sender *sender, struct endpoint endpoint, uint64_t now);

/* What to do about a failure, as the end of a line. */
const char *outcome_advice(enum outcome outcome);
