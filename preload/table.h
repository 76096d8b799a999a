/* The sampled allocations that are in use, by address. Any thread may call these at any time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/abi/heap_notice.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* Neighbours share a mark, so that a busy stretch of the heap costs few cache lines. */
#define MARK_BITS 10
#define MARKS (1UL << 19)

#pragma GCC visibility push(hidden)

/* How many remembered allocations have each mark. */
extern uint16_t marks[MARKS];

struct remembered {
	uint64_t serial; /* 0 if there is none */
	struct heap_amount amount;
};

static inline uint16_t *mark_of(const void *block)
{
	return &marks[((uintptr_t)block >> MARK_BITS) % MARKS];
}

/* Has no false negatives. Every call of free() asks it. */
static inline bool table_may_hold(const void *block)
{
	return !LIKELY(!__atomic_load_n(mark_of(block), __ATOMIC_RELAXED));
}

/* Returns false if there is no room. */
bool table_add(const void *block, struct remembered remembered);

struct remembered table_remove(const void *block);

#pragma GCC visibility pop
