/* Encodes and sends profiles on a thread of its own, so that a backend never holds up sampling. */
#pragma once

#include "proto/series.h"

struct pusher_settings {
	const char *url;
	struct series_plan plan;
	size_t queue_limit; /* in bytes; past it, the oldest requests are dropped */
	uint64_t max_age;
	bool is_quiet; /* the caller reports a failure */
};

struct pusher_report {
	size_t undelivered; /* requests */
	char reason[320];   /* of the last failure */
};

struct pusher;

/* What @settings points to must outlive the pusher. */
int pusher_create(const struct pusher_settings *settings, struct pusher **ret);

/* Takes @profile. */
void pusher_submit(struct pusher *pusher, struct profile *profile);

/* Sends what is left, the newest first, until @deadline; then frees the pusher. */
struct pusher_report pusher_finish(struct pusher *pusher, uint64_t deadline);
