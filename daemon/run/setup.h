/* What the commands share. */
#pragma once

#include "daemon/config/options.h"
#include "daemon/delivery/pusher.h"
#include "daemon/kinds/profiler.h"

/* Checks the host, and that the chosen ids exist. Returns 0, or logs and returns an exit status. */
int setup_check(const struct options *options);
int setup_check_ids(const struct options *options);

/* All but names, command and descriptors. A thread given as a pid becomes its process. */
struct profiler_settings setup_profiler(struct options *options, enum kind kind);

/* Opens the cache, and returns as profiler_create() does. */
int setup_start(const struct options *options, struct profiler_settings *settings,
		struct profiler **ret, char **why);

/* Free it. */
char *setup_cache_path(const struct options *options);

/* The commands. A snapshot returns the negated signal if its command died by one. */
int snapshot_run(struct options *options);
int report_run(struct options *options);
int check_run(struct options *options);
int status_run(const struct options *options);

/* It empties @options, and parses the arguments again at each reload. */
int daemon_run(struct options *options, int count, char **arguments);
