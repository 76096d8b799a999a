/* Names the main cause of a snapshot's truncated stacks or missing names, and what helps. */
#pragma once

#include "daemon/common/counters.h"
#include "proto/profile/profile.h"

/* Logs a line if under 99% of the stacks are whole. */
void advise_on_stacks(const struct profile *profile, const struct counters *counters);

/* Logs a line if a fifth or more of the samples lack interpreted frames. */
void advise_on_interpreters(const struct counters *counters);

/* For a command that has exited. Logs a line if under a tenth of what Python allocated is in use.
 */
void advise_on_freed_heap(const struct profile *profile);

/* For a memory profile of a command that has exited. @peak is its largest resident size. */
void advise_on_freed_memory(const struct profile *profile, uint64_t peak);

/* Logs a line if a fifth or more of the samples are in functions without a name. */
void advise_on_names(const struct profile *profile);
