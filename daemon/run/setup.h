/* Turns options into the settings of a pipeline, for the daemon and for the commands that sample.
 */
#pragma once

#include "daemon/config/options.h"
#include "daemon/delivery/pusher.h"
#include "daemon/kinds/pipeline.h"

/* Checks the host, and that the chosen ids exist. Returns 0, or logs and returns an exit status. */
int setup_check(const struct options *options);
int setup_check_ids(const struct options *options);

/* In percent of the machine, or 0 for none. */
double setup_cpu_limit(const struct options *options);

struct budget setup_budget(const struct options *options, enum kind kind);

/* All but the command. A thread given as a pid becomes its process. */
struct profiler_settings setup_profiler(struct options *options, enum kind kind);

/* All but the settings of names. @wake_fd ends a turn when it can be read. */
struct host_settings setup_host(const struct options *options, int wake_fd);

/* Adds the settings of names, opens their cache, and returns as pipeline_create() does. */
int setup_pipeline(const struct options *options, struct host_settings settings,
		   struct pipeline **ret, char **why);

/* Free it. */
char *setup_cache_path(const struct options *options);
