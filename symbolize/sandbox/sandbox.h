/* Takes from a process all that it does not need to compute and to use its open descriptors. */
#pragma once

#include <seccomp.h>
#include <stdint.h>

/* Of CPU time. */
#define SANDBOX_SECONDS 20

/* Returns NULL on failure. */
scmp_filter_ctx sandbox_filter_create(void);

/* There is no way back. On failure the caller must exit. */
int sandbox_enter(scmp_filter_ctx filter, uint64_t memory_limit);
