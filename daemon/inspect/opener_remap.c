/* Finds the file that executable memory is a copy of. A sandboxed child does the comparing. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/self.h"
#include "daemon/inspect/opener_child.h"
#include "daemon/inspect/proc_maps.h"
#include "symbolize/elf/remapped.h"
#include "symbolize/sandbox/sandbox.h"

#define COMPARER_MEMORY_LIMIT (64 * MIB)

struct comparison {
	int64_t error;
	uint64_t offset;
};

/* The nearest mapping of a file on one side of the range. Its end is 0 if there is none. */
struct neighbour {
	struct open_request request;
	uint64_t offset;
};

static void neighbour_set(struct neighbour *neighbour, const struct open_request *range,
			  const struct map_entry *entry)
{
	struct open_request *request = &neighbour->request;

	request->root = range->root;
	request->mapped_at = range->mapped_at;
	request->start = entry->start;
	request->end = entry->end;
	request->device = entry->device;
	request->inode = entry->inode;
	snprintf(request->path, sizeof(request->path), "%.*s", map_path_length(entry->path),
		 entry->path);
	neighbour->offset = entry->offset;
}

/* Writable code can change without a record, so no comparison holds for it. */
static int neighbours_find(const struct open_request *range, struct neighbour *below,
			   struct neighbour *above)
{
	_cleanup_(fclosep) FILE *maps = maps_open(range->root.tid);
	char text[MAP_LINE_SIZE];
	struct map_line line;
	int err = -ESRCH;

	while (!above->request.end && map_line_read(maps, text, &line)) {
		const struct map_entry *entry = &line.entry;

		if (entry->start < range->end && entry->end > range->start) {
			if (line.is_executable && line.is_writable)
				return -ENOEXEC;
			err = 0;
		} else if (map_entry_is_file(entry)) {
			neighbour_set(entry->start < range->start ? below : above, range, entry);
		}
	}
	return err;
}

static struct comparison sandboxed_compare(int fd, uint64_t size,
					   const struct remapped_range *range)
{
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	const void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	scmp_filter_ctx filter = sandbox_filter_create();
	struct comparison result = { .error = -ENOEXEC };

	prctl(PR_SET_NAME, "lsprofd-compare");
	self_volunteer_for_oom();
	if (!filter || sandbox_enter(filter, COMPARER_MEMORY_LIMIT))
		result.error = -ENOSYS;
	else if (image != MAP_FAILED && elf_file_init(&file, image, size) == 0)
		result.error = remapped_offset(&file, range, &result.offset);
	return result;
}

static _Noreturn void comparer_run(int out, const struct open_file *file,
				   struct remapped_range range)
{
	struct comparison result = { .error = -ENOEXEC };

	/* It ends with an opener that is given up, and keeps none of its sockets. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(out, STDOUT_FILENO);
	dup2(range.memory, STDERR_FILENO);
	range.memory = STDERR_FILENO;
	if (dup2(descriptor_reopen(file->fd), STDIN_FILENO) >= 0) {
		closefrom(STDERR_FILENO + 1);
		result = sandboxed_compare(STDIN_FILENO, file->id.size, &range);
	}
	_exit(io_write_all(STDOUT_FILENO, &result, sizeof(result)) != 0);
}

static int file_compare(const struct open_file *file, const struct remapped_range *range,
			uint64_t *offset)
{
	struct comparison result = {};
	int ends[2], err;
	pid_t child;

	if (file->id.size > MAX_FILE_SIZE || !file_system_is_plain(file->fd))
		return -ENOEXEC;
	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	child = fork();
	if (child == 0)
		comparer_run(ends[1], file, *range);
	close(ends[1]);
	err = child < 0 ? -EAGAIN : io_read_all(ends[0], &result, sizeof(result));
	close(ends[0]);
	*offset = result.offset;
	return err ?: !result.error ? 0 : result.error == -ENOEXEC ? -ENOEXEC : -EIO;
}

static int neighbour_try(const struct neighbour *neighbour, struct remapped_range range,
			 struct opener_reply *reply)
{
	struct open_file file = {};
	int err;

	if (!neighbour->request.end)
		return -ENOEXEC;
	range.neighbour_start = neighbour->request.start;
	range.neighbour_offset = neighbour->offset;
	file.fd = mapped_file_open(&neighbour->request, &file.id);
	err = MIN(file.fd, 0) ?: file_compare(&file, &range, &reply->original.offset);
	if (err) {
		closep(&file.fd);
		return err;
	}
	reply->ids[0] = file.id;
	reply->original.device = neighbour->request.device;
	reply->original.inode = neighbour->request.inode;
	return file.fd;
}

int original_open(const struct open_request *request, struct opener_reply *reply,
		  struct buffer *path)
{
	_cleanup_(closep) int memory = memory_open(request->root.tid);
	struct remapped_range range = { .memory = memory,
					.start = request->start,
					.end = request->end };
	struct neighbour sides[2] = {};
	int err = memory < 0 ? -errno : neighbours_find(request, &sides[0], &sides[1]);

	if (err)
		return err;
	err = -ENOEXEC;
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		int fd = neighbour_try(&sides[i], range, reply);

		if (fd >= 0) {
			buffer_append_string(path, sides[i].request.path);
			return fd;
		}
		err = fd == -ENOEXEC ? err : fd;
	}
	return err;
}
