/* One CPU's timer, which runs the BPF program, and its buffer of fork, exec, mmap and exit records.
 */
#pragma once

#include "daemon/kernel/timeline.h"

struct perf_settings {
	uint64_t period;
	size_t buffer_size;
	int program;
	int64_t clock_offset;
	int ipis;  /* the map for them, or -1 */
	int keeper; /* opens the timers, unless it is -1 */
};

struct timer_request {
	int64_t cpu;
	uint64_t period; /* 0 asks for a bell */
	uint64_t buffer_size;
};

struct perf_event {
	int fd; /* -1 while closed */
	void *memory;
	size_t size;
	uint64_t last_time;
	int ipi; /* by which a wall time program interrupts its CPU; or -1 */
	void *ipi_memory;
};

/* The one step that may need CAP_SYS_ADMIN. Returns a descriptor. */
int perf_timer_create(const struct timer_request *request);

/* It starts disabled. Returns -ENODEV for a CPU that is offline. */
int perf_event_open(struct perf_event *event, int cpu, const struct perf_settings *settings);
void perf_event_close(struct perf_event *event);
void perf_event_enable(struct perf_event *event);

/* Starts the timer anew, even if the kernel has throttled it. */
void perf_event_set_period(struct perf_event *event, uint64_t period);

/* Whether its clock still runs. That of a throttled timer does, and that of an offline CPU not. */
bool perf_event_is_alive(const struct perf_event *event);

void perf_event_drain(struct perf_event *event, const struct perf_settings *settings,
		      struct timeline *timeline);
