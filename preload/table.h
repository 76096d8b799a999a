/* The sampled allocations that are in use, by address. Any thread may call these at any time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/abi/heap_notice.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/*
 * A counting filter of the blocks in the table. Neighbouring addresses share a counter, so that a
 * busy part of the heap costs few cache lines.
 */
#define FILTER_SHIFT 10
#define FILTER_SIZE (1UL << 19)

#pragma GCC visibility push(hidden)

/* The number of blocks in the table for each counter of the filter. */
extern uint16_t filter_counts[FILTER_SIZE];

struct sampled_block {
	uint64_t serial; /* 0 if there is none */
	struct heap_amount amount;
};

static inline uint16_t *filter_count_of(const void *block)
{
	return &filter_counts[((uintptr_t)block >> FILTER_SHIFT) % FILTER_SIZE];
}

/* Has no false negatives. Every call of free() asks it. */
static inline bool table_may_hold(const void *block)
{
	return !LIKELY(!__atomic_load_n(filter_count_of(block), __ATOMIC_RELAXED));
}

/* Returns false if there is no room. */
bool table_add(const void *block, struct sampled_block sampled);

struct sampled_block table_remove(const void *block);

#pragma GCC visibility pop
