/*
 * timers OBJECT ADDRESS: for each line of input, prints how often the timers of this PID
 * namespace have fired in it, and the nanoseconds that its handler at ADDRESS took.
 *
 * timers HZ: has timers that take no sample, until it is ended.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/bench/timers.h"
#include "tests/workloads/burn.h"

static void bare_timers_run(unsigned long rate)
{
	struct perf_event_attr timer = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(timer),
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = 1000000000 / rate,
					 .exclude_user = 1,
					 .exclude_kernel = 1 };

	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		CHECK(syscall(SYS_perf_event_open, &timer, -1, cpu, -1, 0) >= 0);
	/* A shell starts its background jobs with this ignored. */
	signal(SIGINT, SIG_DFL);
	pause();
}

static void meter_run(const char *path, uint64_t handler)
{
	struct bpf_object *object = bpf_object__open_file(path, NULL);
	struct timer_totals totals;
	struct bpf_program *program;
	struct stat own;
	uint32_t key = 0;
	int map;

	CHECK(object && bpf_object__load(object) == 0 && stat("/proc/self/ns/pid", &own) == 0);
	totals = (struct timer_totals){ handler, own.st_dev, own.st_ino, 0, 0 };
	map = bpf_object__find_map_fd_by_name(object, "totals");
	CHECK(bpf_map_update_elem(map, &key, &totals, BPF_ANY) == 0);
	bpf_object__for_each_program(program, object)
		CHECK(bpf_program__attach(program));
	while (getchar() != EOF) {
		CHECK(bpf_map_lookup_elem(map, &key, &totals) == 0);
		CHECK(printf("%lu %lu\n", totals.calls, totals.nanoseconds) > 0 && !fflush(stdout));
	}
}

int main(int count, char **arguments)
{
	if (count == 2)
		bare_timers_run(strtoul(arguments[1], NULL, 10) ?: 1);
	else if (count == 3)
		meter_run(arguments[1], strtoull(arguments[2], NULL, 16));
	return count != 3;
}
