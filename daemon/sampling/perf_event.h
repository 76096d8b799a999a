/* One CPU's timer, which runs the BPF program, and its buffer of fork, exec, mmap and exit records.
 */
#pragma once

#include "daemon/sampling/timeline.h"

struct perf_settings {
	uint64_t period;
	size_t buffer_size;
	int program;
	int64_t clock_offset;
};

struct perf_event {
	int fd; /* -1 while closed */
	void *memory;
	size_t size;
	uint64_t last_time;
};

/* It starts disabled. Returns -ENODEV for a CPU that is offline. */
int perf_event_open(struct perf_event *event, int cpu, const struct perf_settings *settings);
void perf_event_close(struct perf_event *event);
void perf_event_enable(struct perf_event *event);

void perf_event_drain(struct perf_event *event, const struct perf_settings *settings,
		      struct timeline *timeline);
