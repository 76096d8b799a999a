/* The tables of heap profiles, which the kernel side fills and the daemon reads. */
#pragma once

#include "bpf/abi/heap_notice.h"

/* The map of processes has one entry for this many in the map of live allocations. */
#define ALLOCATIONS_PER_HEAP 8

/*
 * A process's quota in the table of allocations is this many times the entries that are free. So a
 * single process gets three quarters, and each leaves room for others.
 */
#define QUOTA_PER_FREE_ENTRY 3

struct allocation_key {
	uint64_t process; /* a hash of its identity, which changes at exec */
	uint64_t serial;  /* of an allocation; 0 stands for all that have no entry */
};

struct allocation_entry {
	struct heap_amount amount;
	uint64_t time;
};

enum heap_ending {
	ENDING_NONE,
	ENDING_EXIT,
	ENDING_EXEC,
	ENDING_SILENCE, /* nothing is known of what is left */
};

/* A process's heap, from its first sample on. Only the daemon removes the entry. */
struct heap_entry {
	struct heap_amount rest; /* live allocations that have no entry of their own */
	int64_t held;		 /* entries in the table of allocations */
	uint64_t started;
	uint64_t ended;
	uint64_t resident; /* in pages, at its last sample or its exit */
	uint64_t peak;	   /* in pages, up to its last sample */
	uint32_t pid;
	uint32_t filters; /* the most seccomp filters that a notice has passed */
	uint32_t ending;
	uint32_t status; /* of its exit, as wait() gives it */
};

struct heap_status {
	uint64_t endings;
	int64_t held;	  /* entries in the table of allocations */
	int64_t capacity; /* of that table; the daemon sets it */

	/* Counts of possibly selected processes, by the notices that they sent. */
	uint64_t started;
	uint64_t bypassed;
	uint64_t sandboxed;
	uint64_t unbound;
	uint64_t killed; /* by their own seccomp filter, for sending a notice */
	uint64_t last_killed_pid;
};
