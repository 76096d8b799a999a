/* Tells the kernel side a process's mappings, so that it can unwind that process's stacks alone. */
#pragma once

#include "daemon/host/processes/publication.h"

/* Publishes the processes that have been queued. */
void processes_publish(struct processes *processes);

/* Afterwards no published process leads to an earlier root of a table. */
void processes_publish_outdated(struct processes *processes);

/* The runtime that is walked in a process with these spans. Of several, it is the lowest. */
struct attachment spans_attach(struct runtimes *runtimes, const struct span_vector *spans);
