/* Applies perf's records, and what else the timeline has beside samples, to the processes. */
#pragma once

#include "daemon/host/processes/process.h"

void processes_apply(struct processes *processes, const struct event *event);
