/* Opens the perf events that lsprofd has on each CPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum perf_role {
	PERF_RECORDS,	   /* of fork, exec, mmap and exit; it is enabled at once */
	PERF_TIMER,	   /* runs a BPF program; it starts disabled */
	PERF_IPI,	   /* a BPF program writes to it to raise a self-IPI */
	PERF_MINOR_FAULTS, /* these two run a BPF program after each fault, and start disabled */
	PERF_MAJOR_FAULTS,
};

/* A request has no padding, since the timer keeper's client compares it as bytes. */
struct perf_request {
	enum perf_role role;
	int32_t cpu;
	uint64_t period;      /* for PERF_TIMER */
	uint64_t buffer_size; /* for PERF_RECORDS */
};

/*
 * The only step that may need CAP_SYS_ADMIN. Returns a descriptor, or -ENODEV for an offline CPU.
 */
int perf_event_open(const struct perf_request *request);

/*
 * Whether the event's clock still runs. It does for a throttled timer, and not for an offline CPU.
 */
bool perf_event_is_alive(int fd);
