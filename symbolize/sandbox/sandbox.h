/* Drops all privileges, and all system calls but those for memory and open descriptors. */
#pragma once

#include <seccomp.h>
#include <stdint.h>

/* A reader's limit on CPU time. */
#define SANDBOX_SECONDS 20

/* Returns NULL on failure. */
scmp_filter_ctx sandbox_filter_create(void);

/* There is no way back. On failure the caller must exit. */
int sandbox_enter(scmp_filter_ctx filter, uint64_t memory_limit);
