/*
 * Holds CMD's output back while a screen is up, and then passes it on to standard output. It is a
 * process that lives as long as anything can write to it, so that CMD neither blocks nor gets
 * SIGPIPE, however lsprofd ends.
 */
#pragma once

#include "daemon/commands/account.h"

/* Both are -1 until it is started. */
struct relay {
	int input; /* for CMD; close it once CMD has been forked */
	int control;
};

/* Call this before there are threads, with the signals blocked that are meant for CMD. */
int relay_start(struct relay *relay, const struct account *account);

/* Ends the holding. Returns once all so far has been written, or @wake_fd can be read. */
void relay_flush(const struct relay *relay, int wake_fd);

void relay_deinit(struct relay *relay);
