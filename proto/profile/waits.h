/* The labels that say what a thread of a wall profile waited for. */
#pragma once

#include "bpf/abi/wait.h"
#include "proto/profile/profile.h"

#define WAIT_KEY "wait"
#define WOKEN_BY_KEY "woken_by"

/* Of a lock: what the thread that released it was doing, and where. */
#define HOLDER_KEY "holder"

/* The value of WAIT_KEY. No finished profile has that of WAIT_FUTEX. */
const char *wait_name(enum wait_reason reason);

/* By the sample's label. WAIT_REASONS if it has none, as when it runs. */
enum wait_reason wait_reason_of(const struct profile *profile, const struct profile_sample *sample);

/* As wait_name(), but "running" for WAIT_REASONS. */
const char *activity_name(enum wait_reason reason);
