/* Forgets processes that have exited, and past the memory limit the least recently seen. */
#pragma once

#include "daemon/host/processes/process.h"

/* Forgets those that have exited without a sample. Call it after each batch of events. */
void processes_reap(struct processes *processes, uint64_t horizon);

/* Forgets the others. Call it about once a second; it goes through all processes once a minute. */
void processes_periodic(struct processes *processes, uint64_t horizon);
