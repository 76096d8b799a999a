/* The commands. Each returns an exit status. */
#pragma once

#include "daemon/config/options.h"

/* It returns the negated signal if its command died by one. */
int snapshot_run(struct options *options);

int report_run(struct options *options);
int check_run(struct options *options);
int status_run(const struct options *options);
