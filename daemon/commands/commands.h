/* The commands. Each returns an exit status. */
#pragma once

#include "daemon/config/options.h"

/* Returns the negated signal if CMD died by one. */
int snapshot_run(struct options *options);

/* Returns the negated signal if one stopped it. */
int push_run(const struct options *options);

int top_run(struct options *options);
int dump_run(struct options *options);
int report_run(struct options *options);
int check_run(struct options *options);
int status_run(const struct options *options);
