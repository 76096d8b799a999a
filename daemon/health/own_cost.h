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
