/* A file that is overwritten in place changes under every mapping of it, even a private one. */
#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "symbolize/file_facts.h"

/*
 * A write sets the time first, so what was read before a true answer is what @file stands for. The
 * sandbox allows only the form of stat that takes no path, which glibc does not use.
 */
static inline bool file_is_unchanged(const struct open_file *file)
{
	struct stat status;

	return syscall(SYS_fstat, file->fd, &status) == 0 &&
	       (uint64_t)status.st_size == file->id.size &&
	       (uint64_t)status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec ==
		       file->id.modified;
}

/* Whether not even its change time has moved, which a copy that keeps times would do. */
static inline bool file_is_untouched(const struct open_file *file)
{
	struct stat status;

	return syscall(SYS_fstat, file->fd, &status) == 0 &&
	       (uint64_t)status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec ==
		       file->id.changed;
}
