/* Names and closes the files and perf maps with which lsprofd alone keeps a mount busy. */
#pragma once

#include "daemon/kinds/profiler.h"

/* Any of @profilers may be NULL. Returns whether it should be called again soon. */
bool mounts_release(struct host *host, struct profiler *const profilers[MAX_SAMPLERS]);
