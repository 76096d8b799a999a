/* What a window of a heap profile keeps beside its samples. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/abi.h"

/* The sample of an allocation that may still be live, or of a process's untracked bytes. */
struct live_allocation {
	struct allocation_key key;
	uint32_t sample;
};

struct live_allocations {
	VECTOR_FIELDS(struct live_allocation);
};

/* The bytes and objects that the kernel side says are live under one key. */
struct live_bytes {
	struct allocation_key key;
	struct heap_amount amount;
	uint64_t time;
};

struct live_bytes_list {
	VECTOR_FIELDS(struct live_bytes);
};

/* Both structs begin with their key. A process's own entry comes before its allocations. */
static inline int allocation_key_compare(const void *a, const void *b)
{
	const struct allocation_key *first = a, *second = b;

	return COMPARE(first->process, second->process) ?: COMPARE(first->serial, second->serial);
}

/* A process whose heap counts in a window. */
struct heap_owner {
	uint64_t started;
	uint64_t resident; /* bytes */
	uint32_t pid;
	uint32_t signal; /* that killed it, or 0 */
};

struct heap_owners {
	VECTOR_FIELDS(struct heap_owner);
};
