/* The small files under /proc/PID. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

static inline int proc_read(uint32_t pid, const char *name, struct buffer *text)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/%s", pid, name);

	return io_read_file(path, 64 * KIB, text);
}
