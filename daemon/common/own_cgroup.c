#include "daemon/common/own_cgroup.h"

#include <math.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

/* Returns the limit that one cgroup sets, or a number that is not positive. */
typedef double limit_reader(const char *folder, bool is_v2);

/* The number at @index in the file's line, or 0. */
static double number_read(const char *folder, const char *file, int index)
{
	_cleanup_(freep) char *path = xasprintf("%s/%s", folder, file);
	_cleanup_(vector_freep) struct buffer text = {};
	double number = 0;
	char *rest;

	io_read_file(path, KIB, &text);
	rest = buffer_string(&text);
	for (int i = 0; i <= index; i++)
		number = strtod(rest, &rest);
	return number;
}

static double memory_limit_read(const char *folder, bool is_v2)
{
	return number_read(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", 0);
}

static double cpu_quota_read(const char *folder, bool is_v2)
{
	double quota = number_read(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);

	if (quota <= 0)
		return 0;
	return quota / (is_v2 ? number_read(folder, "cpu.max", 1) :
				number_read(folder, "cpu.cfs_period_us", 0));
}

/* @hierarchy is the name of a v1 controller, or "". */
static double ancestors_limit(const char *hierarchy, char *path, limit_reader *limit_read)
{
	double tightest = INFINITY;

	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		_cleanup_(freep) char *folder = NULL;
		double limit;

		*end = 0;
		folder = xasprintf("/sys/fs/cgroup/%s%s", hierarchy, path);
		limit = limit_read(folder, !*hierarchy);
		if (limit > 0)
			tightest = MIN(tightest, limit);
	}
	return tightest;
}

static double limit_find(const char *controller, limit_reader *limit_read)
{
	_cleanup_(vector_freep) struct buffer text = {};
	double tightest = INFINITY;

	io_read_file("/proc/self/cgroup", 64 * KIB, &text);
	for (char *rest = buffer_string(&text), *line; (line = strsep(&rest, "\n"));) {
		char *list = strsep(&line, ":") && line ? strsep(&line, ":") : NULL;

		for (const char *name; line && (name = strsep(&list, ","));) {
			double limit = !*name || text_equal(name, controller) ?
					       ancestors_limit(name, line, limit_read) :
					       INFINITY;

			tightest = MIN(tightest, limit);
		}
	}
	return tightest;
}

double own_cgroup_memory_limit(void)
{
	return limit_find("memory", memory_limit_read);
}

double own_cgroup_cpu_quota(void)
{
	return limit_find("cpu", cpu_quota_read);
}
