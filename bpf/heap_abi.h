/* The tables of heap profiles, which the kernel side fills and the daemon reads. */
#pragma once

#include "bpf/heap_notice.h"

/* The table of processes has one entry for this many of the table of allocations. */
#define HOLDINGS_PER_HEAP 8

struct holding_key {
	uint64_t process; /* another after exec */
	uint64_t serial;  /* of an allocation; 0 stands for all that have no entry */
};

enum heap_ending {
	ENDING_NONE,
	ENDING_EXIT,	/* or exec; what is left has leaked */
	ENDING_SILENCE, /* nothing is known of what is left */
};

struct holding_entry {
	struct heap_amount amount;
	uint64_t time;	 /* when it was made, or its process ended */
	uint64_t ending; /* of a process's own entry */
};

/* Counts of processes. All but the first are of those that may be selected. */
struct heap_news {
	uint64_t endings;
	uint64_t started;
	uint64_t bypassed;
	uint64_t sandboxed;
	uint64_t capacity; /* of the table of allocations; the daemon sets it */
};
