/* The small files under /proc/PID. */
#pragma once

#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

/* Fields of /proc/PID/stat, counted from 1. The command's name is the second. */
enum stat_field {
	STAT_PARENT = 4,
	STAT_START_TIME = 22,
	STAT_STACK_START = 28,
	STAT_ARGUMENTS_START = 48,
	STAT_ARGUMENTS_END = 49,
	STAT_ENVIRONMENT_END = 51,
};

static inline uint64_t proc_stat_field(const char *stat, enum stat_field number)
{
	const char *field = strrchr(stat, ')');

	for (unsigned int i = 2; field && i < number; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

static inline bool pid_is_free(uint32_t pid)
{
	return kill((pid_t)pid, 0) && errno == ESRCH;
}

static inline int proc_read(uint32_t pid, const char *name, struct buffer *text)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/%s", pid, name);

	return io_read_file(path, 64 * KIB, text);
}
