/* What this process and its helpers use, as /proc tells it. */
#pragma once

#include <stdint.h>

struct own_cost {
	uint64_t cpu; /* in nanoseconds, like the next */
	uint64_t helper_cpu;
	uint64_t resident;
	uint64_t anonymous; /* which leaves out mapped files and BPF maps */
	uint64_t helper_anonymous;
};

struct own_cost own_cost_measure(void);

/* The CPU time of one helper and all that it has forked, to within a clock tick for each. */
uint64_t own_cost_of_helper(uint64_t pid);
