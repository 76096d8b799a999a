/*
 * The CPU time and the memory that all readers of this process share, whichever kind of profile
 * they serve. Any thread may use a budget.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* Readers may use this much CPU time at once, before they are held to their share. */
#define READER_BURST (60 * SECOND)

/*
 * When this little is left of the burst, reads of DWARF stop, and then reads of names, so that
 * unwind tables can still be built.
 */
#define DWARF_RESERVE (20 * SECOND)
#define NAMES_RESERVE (10 * SECOND)

/* How often a reader's memory is checked. */
#define MEMORY_CHECK_INTERVAL (20 * MILLISECOND)

/* One process's share of the memory limit. It starts zeroed. */
struct memory_claim {
	struct memory_claim *next;
	uint64_t size;
};

struct reader_budget {
	pthread_mutex_t lock;
	uint64_t debt; /* CPU time that had been used and not earned back at @updated_at */
	uint64_t updated_at;
	struct memory_claim *claims; /* from the oldest */
};

extern struct reader_budget reader_budget;

/* Readers earn 5% of one CPU, or 0.5% of all @cpus if that is more. */
uint64_t reader_budget_earned(uint64_t duration, unsigned int cpus);

void reader_budget_charge(struct reader_budget *budget, uint64_t now, uint64_t cpu_time);

/* Whether more than @reserve of the burst is left. */
bool reader_budget_allows(struct reader_budget *budget, uint64_t now, uint64_t reserve);

/*
 * Notes that a process has @size bytes now; 0 ends the claim. Returns false if all claims together
 * exceed @limit, and the process must be killed. The oldest is spared, and has its own rlimit.
 */
bool reader_budget_claim(struct reader_budget *budget, struct memory_claim *claim, uint64_t size,
			 uint64_t limit);

/* The bytes that count against a process's RLIMIT_DATA, or 0 if it has gone. */
uint64_t process_data_size(int pid);
