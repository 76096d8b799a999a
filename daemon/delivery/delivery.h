/*
 * Keeps a backend up to date with a store, one turn at a time: expiry, sending, the saved position
 * and the last sends before a stop. It never waits, and the caller gives it the time.
 */
#pragma once

#include "daemon/delivery/sender.h"

struct delivery {
	struct sender sender; /* its backlog has the store */
	uint64_t max_age;
	uint64_t results_logged[WINDOW_RESULTS];
	struct log_gate gate;
};

/* Takes @transport. Nothing is sent until sender_set_endpoint() has given a URL. */
void delivery_init(struct delivery *delivery, struct store *store, struct transport *transport);
void delivery_deinit(struct delivery *delivery);

/*
 * Takes responses and new windows, and starts what may start. Returns when the next turn is due if
 * no response or window comes first. Windows age by @boot_now, which is CLOCK_BOOTTIME.
 */
uint64_t delivery_turn(struct delivery *delivery, uint64_t now, uint64_t boot_now);

/* From here on the newest windows go first, and no request starts that @deadline would cut off. */
void delivery_begin_stop(struct delivery *delivery, uint64_t deadline);

/* Whether a stop has done all that it can. @next_turn is what delivery_turn() last returned. */
bool delivery_has_stopped(const struct delivery *delivery, uint64_t next_turn, uint64_t now);

struct push_report delivery_report(const struct delivery *delivery);
