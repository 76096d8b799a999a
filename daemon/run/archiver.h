/*
 * Takes finished windows off the event loop, appends them to the store and tells the pusher. It
 * also keeps the status socket in the store's folder. These functions are the loop's, and do not
 * block.
 */
#pragma once

#include "daemon/health/monitor.h"

struct archiver;

/* The store and the pusher are the monitor's. */
int archiver_create(struct monitor *monitor, struct archiver **ret);

/* These two wait for the windows that are left. None may be submitted after either. */
void archiver_flush(struct archiver *archiver);
void archiver_destroy(struct archiver *archiver);

/* While the disk hangs, windows stay with the profiler, which knows how to save memory. */
bool archiver_has_room(struct archiver *archiver);

/* Takes @profile. */
void archiver_submit(struct archiver *archiver, struct profile *profile);
