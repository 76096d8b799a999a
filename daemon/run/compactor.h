/*
 * A thread that keeps the history's rollups up to date. A child process makes each, so that the
 * daemon's own memory does not grow.
 */
#pragma once

#include "daemon/health/monitor.h"

struct compactor;

/* The store is the monitor's. */
int compactor_create(struct monitor *monitor, struct compactor **ret);

/* Abandons the rollup that is being made. */
void compactor_destroy(struct compactor *compactor);
