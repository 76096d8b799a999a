#include "daemon/kernel/perf_event.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct perf_event_attr attributes_of(const struct perf_request *request)
{
	if (request->role == PERF_IPI)
		return (struct perf_event_attr){ .config = PERF_COUNT_SW_BPF_OUTPUT,
						 .sample_period = 1,
						 .sample_type = PERF_SAMPLE_RAW,
						 .wakeup_events = 1 };
	if (request->role == PERF_MINOR_FAULTS || request->role == PERF_MAJOR_FAULTS)
		return (struct perf_event_attr){ .config = request->role == PERF_MINOR_FAULTS ?
								   PERF_COUNT_SW_PAGE_FAULTS_MIN :
								   PERF_COUNT_SW_PAGE_FAULTS_MAJ,
						 .sample_period = 1,
						 .sample_type = PERF_SAMPLE_ADDR,
						 .disabled = 1 };
	if (request->role == PERF_TIMER)
		return (struct perf_event_attr){ .config = PERF_COUNT_SW_CPU_CLOCK,
						 .sample_period = request->period,
						 .disabled = 1 };
	/*
	 * Without a period cpu-clock has no timer. Unlike a dummy event, its count shows that it is
	 * alive.
	 */
	return (struct perf_event_attr){ .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_type = PERF_SAMPLE_TIME,
					 .mmap = 1,
					 .mmap2 = 1,
					 .comm = 1,
					 .comm_exec = 1,
					 .task = 1,
					 .ksymbol = 1,
					 .sample_id_all = 1,
					 .use_clockid = 1,
					 .clockid = CLOCK_MONOTONIC,
					 .watermark = 1,
					 .wakeup_watermark = request->buffer_size / 4 };
}

int perf_event_open(const struct perf_request *request)
{
	struct perf_event_attr attributes = attributes_of(request);
	long fd;

	attributes.type = PERF_TYPE_SOFTWARE;
	attributes.size = sizeof(attributes);
	fd = syscall(SYS_perf_event_open, &attributes, -1, request->cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

bool perf_event_is_alive(int fd)
{
	uint64_t before, after;

	return fd >= 0 && read(fd, &before, sizeof(before)) == sizeof(before) &&
	       read(fd, &after, sizeof(after)) == sizeof(after) && after != before;
}
