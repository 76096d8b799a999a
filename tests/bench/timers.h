/* What timers.c shares with its BPF program. */
#pragma once

#include <stdint.h>

struct timer_totals {
	uint64_t handler; /* the address of the function that perf's timers call */
	uint64_t namespace_device;
	uint64_t namespace_inode;
	uint64_t calls;
	uint64_t nanoseconds;
};
