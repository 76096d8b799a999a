#include "daemon/inspect/container_age.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/inspect/proc.h"

#define MAX_ANCESTORS 64

/* Fields of /proc/PID/stat, counted from 1. The command's name is the second. */
#define PARENT_FIELD 4
#define START_FIELD 22

static uint64_t stat_field(const char *stat, int number)
{
	const char *field = strrchr(stat, ')');

	for (int i = 2; field && i < number; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

static bool has_cgroups(uint32_t pid, struct buffer *cgroups)
{
	_cleanup_(vector_freep) struct buffer text = {};

	return proc_read(pid, "cgroup", &text) == 0 &&
	       text_equal(buffer_string(&text), buffer_string(cgroups));
}

uint64_t container_age(uint32_t pid, const char *id)
{
	_cleanup_(vector_freep) struct buffer cgroups = {}, stat = {};
	uint64_t now = clock_read(CLOCK_BOOTTIME), oldest = now;

	/* From inside the container, a cgroup namespace hides its id. */
	if (proc_read(pid, "cgroup", &cgroups) ||
	    (!strstr(buffer_string(&cgroups), id) && !has_cgroups(getpid(), &cgroups)))
		return 0;
	for (int i = 0; i < MAX_ANCESTORS && has_cgroups(pid, &cgroups); i++) {
		uint64_t start;

		if (proc_read(pid, "stat", &stat))
			break;
		start = stat_field(buffer_string(&stat), START_FIELD) *
			(SECOND / sysconf(_SC_CLK_TCK));
		oldest = MIN(oldest, start ?: now);
		pid = stat_field(buffer_string(&stat), PARENT_FIELD);
	}
	return now - oldest;
}

bool container_is_own(uint32_t pid, const char *id)
{
	_cleanup_(vector_freep) struct buffer own = {};

	return proc_read(getpid(), "cgroup", &own) == 0 &&
	       (strstr(buffer_string(&own), id) || has_cgroups(pid, &own));
}
