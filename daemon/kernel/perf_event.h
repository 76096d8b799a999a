/* Opens the perf events that lsprofd has on each CPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum perf_role {
	PERF_RECORDS, /* of fork, exec, mmap and exit; it is enabled at once */
	PERF_TIMER,   /* runs a BPF program; it starts disabled */
	PERF_IPI,     /* by whose output a BPF program interrupts its own CPU */
};

/* It has no padding. */
struct perf_request {
	enum perf_role role;
	int32_t cpu;
	uint64_t period;      /* of a timer */
	uint64_t buffer_size; /* of records */
};

/* The one step that may need CAP_SYS_ADMIN. Returns a descriptor, or -ENODEV if the CPU is offline.
 */
int perf_event_open(const struct perf_request *request);

/* Whether the event's clock still runs. That of a throttled timer does, and that of an offline CPU
 * not. */
bool perf_event_is_alive(int fd);
