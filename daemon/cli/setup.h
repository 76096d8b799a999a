/* What the commands share. Each function returns 0, or logs a failure and returns an exit status.
 */
#pragma once

#include "daemon/cli/options.h"
#include "daemon/delivery/pusher.h"
#include "daemon/profiling/profiler.h"

/* Checks the host, and that the chosen ids exist. A thread given as a pid becomes its process. */
int setup_check(struct options *options);

/* Fills in all but the command and the descriptor. */
int setup_profiler(const struct options *options, struct profiler_settings *ret);

/* Opens the cache too. Call it just before profiler_create(), which takes that. */
int setup_names(const struct options *options, struct name_settings *ret);

/* Free it. */
char *setup_cache_path(const struct options *options);

int setup_pusher(const struct options *options, const struct budget *budget, struct pusher **ret);

/* The commands. A snapshot returns the negated signal if its command died by one. */
int snapshot_run(struct options *options);
int daemon_run(struct options *options);
int check_run(struct options *options);
