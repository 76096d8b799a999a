/* Runs delivery on a thread of its own, so that a backend never holds up sampling. */
#pragma once

#include "daemon/delivery/http.h"
#include "daemon/delivery/sender.h"

struct pusher_settings {
	struct endpoint endpoint; /* without a URL, nothing is sent */
	uint64_t max_age;
	uint64_t catch_up_delay; /* before the windows of earlier runs */
	size_t read_limit;	 /* for one window in memory */
	bool is_quiet;		 /* the caller reports failures */
};

struct pusher;

/* Copies @settings. */
int pusher_create(const struct pusher_settings *settings, struct store *store, struct pusher **ret);

/* Applies the endpoint and the limits. Any thread may call this and the next two. */
void pusher_configure(struct pusher *pusher, const struct pusher_settings *settings);

/* The store has a new window. */
void pusher_wake(struct pusher *pusher);

struct push_report pusher_report(struct pusher *pusher);

/*
 * Sends what is left, the newest first, until @deadline; then frees the pusher. Returns false if
 * its thread is stuck, which leaves the store in use for good.
 */
bool pusher_finish(struct pusher *pusher, uint64_t deadline, struct push_report *ret);

/* The windows that will never arrive, in whole or in part. */
uint64_t push_report_given_up(const struct push_report *report);

/* Pushes one profile, and waits for that. Returns NULL, or the cause and the fix, to be freed. */
char *push_once(const struct endpoint *endpoint, const struct profile *profile);
