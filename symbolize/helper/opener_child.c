#include "symbolize/helper/opener_child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "symbolize/helper/proc_maps.h"

#define MAX_SCAN_TEXT (16 * MIB)

/* A later time than now plus this comes from a wrong clock, and says nothing. */
#define CLOCK_SLACK SECOND

static FILE *maps_open(uint32_t tid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/maps", tid);

	return fopen(path, "re");
}

static bool came_after_mapping(const struct open_request *request, uint64_t time)
{
	return time > request->mapped_at && time < clock_read(CLOCK_REALTIME) + CLOCK_SLACK;
}

static long file_system_type(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) ? 0 : system.f_type;
}

/* Layers and subvolumes report devices of their own, and layers mark an inode's high bits. */
static bool is_mapped_inode(const struct open_request *request, int fd, const struct file_id *id)
{
	long type;

	if (id->device == request->device && id->inode == request->inode)
		return true;
	if ((uint32_t)id->inode != (uint32_t)request->inode)
		return false;
	type = file_system_type(fd);
	return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

/* A file that overlayfs has copied up keeps the old inode number in stat, but not in a mapping. */
static bool is_copied_up(const struct open_request *request, int fd, const char *link)
{
	char target[PATH_MAX] = "";

	return readlink(link, target, sizeof(target) - 1) > 0 &&
	       text_ends_with(target, request->path) &&
	       file_system_type(fd) == OVERLAYFS_SUPER_MAGIC;
}

/* This reaches a deleted file too, but needs the process alive and the mapping's exact range. */
static int open_by_range(const struct open_request *request, uint64_t start, uint64_t end,
			 struct file_id *id)
{
	_cleanup_(freep) char *link =
		xasprintf("/proc/%u/map_files/%lx-%lx", request->tid, start, end);
	_cleanup_(closep) int fd = open(link, O_PATH | O_CLOEXEC);
	uint64_t born;

	if (fd < 0 || file_id_read(fd, id, &born) || came_after_mapping(request, born) ||
	    !(is_mapped_inode(request, fd, id) || is_copied_up(request, fd, link)))
		return -ENOENT;
	return take_fd(&fd);
}

static int open_by_path(const struct open_request *request, const char *root_path,
			struct file_id *id)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };
	_cleanup_(closep) int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closep) int fd =
		root < 0 ? -1 : (int)syscall(SYS_openat2, root, request->path, &how, sizeof(how));

	if (fd < 0 || file_id_read(fd, id, NULL) || !is_mapped_inode(request, fd, id) ||
	    came_after_mapping(request, id->changed))
		return -ENOENT;
	return take_fd(&fd);
}

static int open_under(const struct open_request *request, uint32_t pid, struct file_id *id)
{
	_cleanup_(freep) char *root = xasprintf("/proc/%u/root", pid);

	return open_by_path(request, root, id);
}

/* mprotect and munmap change a mapping's range with no record. */
static int open_by_search(const struct open_request *request, struct file_id *id)
{
	_cleanup_(fclosep) FILE *maps = maps_open(request->tid);
	char line[PATH_MAX + 128];
	struct map_entry entry;

	while (maps && fgets(line, sizeof(line), maps))
		if (map_entry_parse(line, &entry) && entry.start < request->end &&
		    entry.end > request->start)
			return open_by_range(request, entry.start, entry.end, id);
	return -ENOENT;
}

static int file_open(const struct open_request *request, struct file_id *id)
{
	int fd = open_by_range(request, request->start, request->end, id);

	if (fd < 0)
		fd = open_under(request, request->tid, id);
	for (size_t i = 0; fd < 0 && i < OPENER_RELATIVES && request->relatives[i]; i++)
		fd = open_under(request, request->relatives[i], id);
	if (fd < 0)
		fd = open_by_path(request, "/", id);
	return fd < 0 ? open_by_search(request, id) : fd;
}

static int maps_scan(uint32_t tid, struct buffer *text)
{
	_cleanup_(freep) char *link = xasprintf("/proc/%u/exe", tid);
	_cleanup_(fclosep) FILE *maps = maps_open(tid);
	char line[PATH_MAX + 128] = "";
	size_t lines = 0;

	if (!maps || readlink(link, line, PATH_MAX) < 0)
		return -errno;
	buffer_append(text, line, strlen(line) + 1);
	for (bool at_start = true;
	     text->count < MAX_SCAN_TEXT && fgets(line, sizeof(line), maps);) {
		bool ends = strchr(line, '\n');
		struct map_entry entry;

		/* The rest of a very long path is its owner's text, and not a line. */
		if (at_start && map_entry_parse(line, &entry)) {
			buffer_append_string(text, line);
			vector_push(text, '\n');
			lines++;
		}
		at_start = ends;
	}
	/* If the process has gone meanwhile, the list is cut short. */
	return lines && readlink(link, line, PATH_MAX) >= 0 ? 0 : -ESRCH;
}

int opener_child_main(int socket)
{
	struct opener_message message;

	prctl(PR_SET_NAME, "lsprofd-opener");
	while (io_read_all(socket, &message, sizeof(message)) == 0) {
		_cleanup_(vector_freep) struct buffer text = {};
		_cleanup_(closep) int fd = -1;
		struct opener_reply reply = {};

		alarm(2 * OPENER_SECONDS);
		if (message.is_scan) {
			reply.error = maps_scan(message.request.tid, &text);
			reply.text_size = text.count;
		} else {
			fd = file_open(&message.request, &reply.id);
			reply.error = MIN(fd, 0);
		}
		alarm(0);
		if (io_send(socket, &reply, sizeof(reply), &fd, fd >= 0) ||
		    io_write_all(socket, text.items, text.count))
			return 1;
	}
	return 0;
}
