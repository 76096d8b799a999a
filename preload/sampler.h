/*
 * Samples allocations, and tracks the sampled ones until they are freed. An allocator's functions
 * have no argument for state, so this library, unlike the daemon, has globals. Nothing here locks
 * or allocates.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/abi/heap_notice.h"
#include "preload/table.h"

#define EXPORTED __attribute__((visibility("default")))
#define SLOW_PATH __attribute__((noinline))

#pragma GCC visibility push(hidden)

/* The bytes that this thread may allocate before it takes the slow path. */
extern __thread size_t bytes_to_skip __attribute__((tls_model("initial-exec")));

/* The fast path. Returns false if sampler_weigh() has to see this allocation. */
static inline bool sampler_skips(size_t size)
{
	return LIKELY(size <= bytes_to_skip) && (bytes_to_skip -= size, true);
}

/* The weight of an allocation, which has 0 bytes if it is not sampled. */
struct heap_amount sampler_weigh(size_t size);

static inline struct heap_amount sampler_count(size_t size)
{
	return sampler_skips(size) ? (struct heap_amount){} : sampler_weigh(size);
}

/* Tracks and reports @block, unless it is NULL or has no weight. Returns @block. */
void *sampler_record(void *block, struct heap_amount amount);

/* Call it before the block is freed, since another thread may get its address at once. */
struct sampled_block sampler_untrack(const void *block);
void sampler_record_free(struct sampled_block sampled);

/*
 * Counts a free and an allocation of the whole @size; or, if realloc has failed, tracks @block
 * again.
 */
void *sampler_record_realloc(const void *block, struct sampled_block old, void *moved, size_t size);

/* A probe, before sampler_start(), tells whether a call passes through a wrapper that counts. */
static inline void sampler_probe_begin(void)
{
	bytes_to_skip = SIZE_MAX;
}

static inline bool sampler_probe_has_counted(void)
{
	return bytes_to_skip != SIZE_MAX;
}

/* Call it once. @is_in_use says whether the program's malloc comes through here. */
void sampler_start(bool is_in_use);

bool sampler_is_disabled(void);

/* Sends @last. After that, the library makes no system call. */
void sampler_disable(enum heap_notice_type last);

#pragma GCC visibility pop
