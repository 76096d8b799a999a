/* Reads how a process was started, and where it works. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "bpf/abi/process_start.h"
#include "daemon/inspect/opener_child.h"
#include "daemon/inspect/proc.h"

#define MAX_POINTERS_SIZE (8 * KIB)
#define MAX_ARGUMENTS_SIZE (256 * KIB)

/* Appends up to @limit bytes of a range, and returns their number. */
static uint64_t part_append(int memory, uint64_t start, uint64_t end, uint64_t limit,
			    struct buffer *out)
{
	uint64_t size = MIN(end - start, limit);
	ssize_t got;

	vector_reserve(out, out->count + size);
	got = pread(memory, out->items + out->count, size, (off_t)start);
	size = MAX(got, 0);
	out->count += size;
	return size;
}

int start_read(uint32_t tid, struct buffer *out)
{
	_cleanup_(vector_freep) struct buffer stat = {};
	_cleanup_(closep) int memory = memory_open(tid);
	struct process_start start = {};
	const char *fields;
	uint8_t *path;
	size_t size;

	if (memory < 0 || proc_read(tid, "stat", &stat))
		return -ESRCH;
	fields = buffer_string(&stat);
	start.arguments_start = proc_stat_field(fields, STAT_ARGUMENTS_START);
	start.arguments_end = proc_stat_field(fields, STAT_ARGUMENTS_END);
	start.path_start = proc_stat_field(fields, STAT_ENVIRONMENT_END);
	buffer_append(out, &start, sizeof(start));
	start.pointers_size = part_append(memory, proc_stat_field(fields, STAT_STACK_START),
					  start.arguments_start, MAX_POINTERS_SIZE, out);
	size = part_append(memory, start.path_start, UINT64_MAX, PATH_MAX, out);
	path = out->items + out->count - size;
	start.path_size = MIN(strnlen((const char *)path, size) + 1, size);
	out->count -= size - start.path_size;
	start.arguments_size = part_append(memory, start.arguments_start, start.arguments_end,
					   MAX_ARGUMENTS_SIZE, out);
	memcpy(out->items, &start, sizeof(start));
	/* The fields are zero during an exec, and the memory is empty after an exit. */
	return start.path_size && start.arguments_size ? 0 : -ESRCH;
}

int working_directory_read(uint32_t tid, const char *file, struct buffer *out)
{
	_cleanup_(freep) char *link = xasprintf("/proc/%u/cwd", tid);
	_cleanup_(closep) int directory = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(freep) char *own_link = xasprintf("/proc/self/fd/%d", directory);
	char path[PATH_MAX] = "";

	if (directory < 0)
		return -ESRCH;
	if (fstatat(directory, file, &(struct stat){}, 0) ||
	    readlink(own_link, path, sizeof(path) - 1) < 0)
		return -ENOENT;
	buffer_append_string(out, path);
	return 0;
}
