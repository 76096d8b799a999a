#include "daemon/common/own_cost.h"

#include <sys/resource.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

/* In /proc/PID/stat, after the name: utime, stime, cutime and cstime. */
#define OWN_TIME_FIELD 12
#define CHILDREN_TIME_FIELD 14
#define LAST_TIME_FIELD 15

/* The helper, an opener, and its peeker. */
#define GENERATIONS 3

static const char *proc_text(struct buffer *text, uint64_t pid, const char *name)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%lu/%s", pid, name);

	return io_read_file(path, 64 * KIB, text) ? "" : buffer_string(text);
}

static void ticks_add(struct own_cost *cost, uint64_t pid, int first_field)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const char *field = strrchr(proc_text(&text, pid, "stat"), ')');

	for (int i = 1; field && i <= LAST_TIME_FIELD; i++) {
		field = strchr(field + 1, ' ');
		if (field && i >= first_field)
			cost->helper_cpu +=
				strtoull(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
	}
}

/* Ticks are rounded down, and hide several percent of a small host's CPU limit. */
static void time_add(struct own_cost *cost, uint64_t pid)
{
	ticks_add(cost, pid, CHILDREN_TIME_FIELD);
	if (pid)
		cost->helper_cpu += clock_of_process((pid_t)pid);
}

/* This is for counters. A sum of ticks alone does not fall when a parent reaps a child. */
static void time_and_memory_add(struct own_cost *cost, uint64_t pid)
{
	_cleanup_(vector_freep) struct buffer text = {};

	ticks_add(cost, pid, OWN_TIME_FIELD);
	cost->helper_anonymous +=
		text_number_after(proc_text(&text, pid, "status"), "\nRssAnon:") * KIB;
}

/* Any thread may have started a child. */
static void descendants_add(struct own_cost *cost, uint64_t pid, int generations,
			    void (*add)(struct own_cost *cost, uint64_t pid))
{
	_cleanup_(freep) char *path = xasprintf("/proc/%lu/task", pid);
	_cleanup_(closedirp) DIR *threads = generations ? opendir(path) : NULL;
	_cleanup_(vector_freep) struct buffer text = {};

	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		_cleanup_(freep) char *name = xasprintf("task/%s/children", entry->d_name);
		char *rest = (char *)proc_text(&text, pid, name);

		for (uint64_t child; (child = strtoull(rest, &rest, 10));) {
			add(cost, child);
			descendants_add(cost, child, generations - 1, add);
		}
	}
}

static uint64_t cpu_time(int whose)
{
	struct rusage usage = {};

	getrusage(whose, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

struct own_cost own_cost_measure(void)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const char *status = proc_text(&text, getpid(), "status");
	struct own_cost cost = { .cpu = cpu_time(RUSAGE_SELF),
				 .helper_cpu = cpu_time(RUSAGE_CHILDREN),
				 .resident = text_number_after(status, "\nVmRSS:") * KIB,
				 .anonymous = text_number_after(status, "\nRssAnon:") * KIB };

	descendants_add(&cost, getpid(), GENERATIONS, time_and_memory_add);
	return cost;
}

uint64_t own_cost_of_helper(uint64_t pid)
{
	struct own_cost cost = {};

	time_add(&cost, pid);
	descendants_add(&cost, pid, GENERATIONS - 1, time_add);
	return cost.helper_cpu;
}
