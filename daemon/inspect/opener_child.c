#include "daemon/inspect/opener_child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/inspect/proc_maps.h"

/* A file time that is further in the future than this comes from a wrong clock, and is ignored. */
#define CLOCK_SLACK SECOND

#define MAX_SEARCH_TRIES 16

FILE *maps_open(uint32_t tid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/maps", tid);

	return fopen(path, "re");
}

static bool came_after_mapping(const struct open_request *request, uint64_t time)
{
	return time > request->mapped_at && time < clock_read(CLOCK_REALTIME) + CLOCK_SLACK;
}

/* A file's times come from a coarse clock, so a write may be up to a tick later than they say. */
static bool may_follow_sample(const struct open_request *request, uint64_t time)
{
	struct timespec tick = {};

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return request->sampled_at && time + tick.tv_nsec > request->sampled_at &&
	       time < clock_read(CLOCK_REALTIME) + CLOCK_SLACK;
}

static long file_system_type(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) ? 0 : system.f_type;
}

bool file_system_is_plain(int fd)
{
	static const long special[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC,	      DEBUGFS_MAGIC,
					TRACEFS_MAGIC,	  SECURITYFS_MAGIC,   CGROUP_SUPER_MAGIC,
					EFIVARFS_MAGIC,	  CGROUP2_SUPER_MAGIC };
	long type = file_system_type(fd);

	for (size_t i = 0; i < ARRAY_SIZE(special); i++)
		if (type == special[i])
			return false;
	return true;
}

/*
 * ext4 and XFS answer stat from memory. They list their mounted devices in sysfs, which is read
 * here because statfs may wait for a disk or a server.
 */
static bool device_is_local(uint64_t device)
{
	static const char *const kinds[] = { "ext4", "xfs" };
	_cleanup_(freep) char *link =
		xasprintf("/sys/dev/block/%u:%u", major(device), minor(device));
	char target[PATH_MAX] = "";

	if (!major(device) || readlink(link, target, sizeof(target) - 1) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		_cleanup_(freep) char *path =
			xasprintf("/sys/fs/%s/%s", kinds[i], text_base_name(target));

		if (access(path, F_OK) == 0)
			return true;
	}
	return false;
}

int root_open(uint32_t tid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/root", tid);

	return open(tid ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int open_in_root(int root, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve };

	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int descriptor_reopen(int fd)
{
	/* O_NONBLOCK, since a lease on the file would make the open wait. */
	const int flags = O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
	_cleanup_(freep) char *path = xasprintf("/proc/self/fd/%d", fd);
	int readable = open(path, flags | O_NOATIME);

	return readable < 0 && errno == EPERM ? open(path, flags) : readable;
}

/* overlayfs and btrfs subvolumes report their own devices, and overlayfs sets high inode bits. */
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

/*
 * /proc/PID/map_files reaches a deleted file too, but needs the process alive and the mapping's
 * exact range.
 */
static int open_by_range(const struct open_request *request, uint64_t start, uint64_t end,
			 struct file_id *id)
{
	_cleanup_(freep) char *link =
		xasprintf("/proc/%u/map_files/%lx-%lx", request->root.tid, start, end);
	_cleanup_(closep) int fd = open(link, O_PATH | O_CLOEXEC);
	uint64_t born;

	if (fd < 0 || file_id_read(fd, id, &born) || came_after_mapping(request, born) ||
	    !(is_mapped_inode(request, fd, id) || is_copied_up(request, fd, link)))
		return -ENOENT;
	/* A library may have been unloaded, overwritten, and loaded again at the same address. */
	if (came_after_mapping(request, id->modified) && may_follow_sample(request, id->modified))
		return -ENOENT;
	return take_fd(&fd);
}

static int open_under(const struct open_request *request, uint32_t tid, struct file_id *id)
{
	_cleanup_(closep) int root = root_open(tid);
	_cleanup_(closep) int fd = open_in_root(root, request->path, 0, RESOLVE_NO_SYMLINKS);

	if (fd < 0 || file_id_read(fd, id, NULL) || !is_mapped_inode(request, fd, id) ||
	    came_after_mapping(request, id->changed))
		return -ENOENT;
	return may_follow_sample(request, id->changed) ? -EAGAIN : take_fd(&fd);
}

/*
 * mprotect and munmap change a mapping's range without a perf record. Once the code has been
 * remapped, only the file's other mappings lead to it.
 */
static int open_by_search(const struct open_request *request, struct file_id *id)
{
	_cleanup_(fclosep) FILE *maps = maps_open(request->root.tid);
	char text[MAP_LINE_SIZE];
	struct map_line line;
	int fd = -ENOENT;

	for (int tries = 0;
	     fd < 0 && tries < MAX_SEARCH_TRIES && map_line_read(maps, text, &line);) {
		const struct map_entry *entry = &line.entry;

		if (entry->inode != request->inode &&
		    (entry->start >= request->end || entry->end <= request->start))
			continue;
		fd = open_by_range(request, entry->start, entry->end, id);
		tries++;
	}
	return fd;
}

static int open_by_path(const struct open_request *request, struct file_id *id)
{
	int fd = open_under(request, request->root.tid, id);

	for (size_t i = 0; fd == -ENOENT && i < OPENER_RELATIVES && request->root.relatives[i]; i++)
		fd = open_under(request, request->root.relatives[i], id);
	return fd == -ENOENT ? open_under(request, 0, id) : fd;
}

int mapped_file_open(const struct open_request *request, struct file_id *id)
{
	int fd = open_by_range(request, request->start, request->end, id);

	if (fd < 0)
		fd = open_by_path(request, id);
	return fd == -ENOENT ? open_by_search(request, id) : fd;
}

/* /proc/PID/cmdline is empty while a process is in exec, and after it has exited. */
static int command_read(uint32_t tid, struct buffer *text)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/cmdline", tid);

	io_read_file(path, OPENER_MAX_COMMAND, text);
	text->count = MIN(text->count, OPENER_MAX_COMMAND);
	while (text->count && !*vector_last(text))
		text->count--;
	vector_foreach(byte, text)
		*byte = *byte ?: ' ';
	return text->count ? 0 : -ESRCH;
}

static int task_open(const struct opener_message *message, struct opener_reply *reply,
		     struct buffer *text)
{
	if (message->task == OPEN_ORIGINAL)
		return original_open(&message->open, reply, text);
	if (message->task == OPEN_PATH)
		return open_by_path(&message->open, &reply->ids[0]);
	return mapped_file_open(&message->open, &reply->ids[0]);
}

static void task_run(int socket, const struct opener_message *message, struct opener_reply *reply,
		     int *fds, struct buffer *text)
{
	if (message->task == SCAN_MAPS) {
		reply->error = maps_scan(message->open.root.tid, text, &reply->address);
	} else if (message->task == READ_START) {
		reply->error = start_read(message->open.root.tid, text);
	} else if (message->task == READ_WORKING_DIRECTORY) {
		reply->error =
			working_directory_read(message->open.root.tid, message->open.path, text);
	} else if (message->task == FIND_CONTAINER) {
		reply->error = user_container_find(&message->container, text);
	} else if (message->task == READ_COMMAND) {
		reply->error = command_read(message->open.root.tid, text);
	} else if (message->task == PEEK) {
		reply->error = thread_peek(&message->peek, socket, text);
	} else if (message->task == READ_CONTEXT) {
		reply->address = message->open.start;
		reply->error = context_payload_read(message->open.root.tid, &reply->address, text);
	} else if (message->task == COPY_FILE) {
		_cleanup_(closep) int original = fds[0];

		fds[0] = file_copy(original, &message->copy, &reply->ids[0]);
		reply->error = MIN(fds[0], 0);
	} else if (message->task == FIND_FILES) {
		files_find(&message->find, reply, fds);
	} else if (message->task == FIND_JIT) {
		jit_find(message, reply, fds);
	} else {
		fds[0] = task_open(message, reply, text);
		reply->error = MIN(fds[0], 0);
		reply->is_local = fds[0] >= 0 && device_is_local(reply->ids[0].device);
		reply->pins_mount = fds[0] >= 0 && !descriptor_unpin(fds[0], &message->open.root);
	}
	reply->text_size = text->count;
}

int opener_child_main(int socket)
{
	struct opener_message message;
	int fds[OPENER_MAX_FOUND];

	prctl(PR_SET_NAME, "lsprofd-opener");
	while (io_receive(socket, &message, sizeof(message), fds, ARRAY_SIZE(fds)) == 0) {
		_cleanup_(vector_freep) struct buffer text = {};
		struct opener_reply reply = {};

		task_run(socket, &message, &reply, fds, &text);
		if (io_send(socket, &reply, sizeof(reply), fds, ARRAY_SIZE(fds)) ||
		    io_write_all(socket, text.items, text.count))
			return 1;
		io_close_all(fds, ARRAY_SIZE(fds));
	}
	return 0;
}
