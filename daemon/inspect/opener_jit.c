/* The opener's search for a process's perf map or jitdump file. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/inspect/opener_child.h"
#include "symbolize/jit/jit_log.h"

/* A process's start time and a file's mtime come from different clocks. */
#define START_SLACK (2 * SECOND)

/* Gives up to @limit numbers of a line of /proc/PID/status, and returns the last. */
static uint32_t field_read(const char *status, const char *name, uint32_t *values, size_t limit)
{
	char *at = strstr(status, name);
	uint32_t last = 0;

	at = at ? at + strlen(name) : NULL;
	for (size_t i = 0; at && *at == '\t'; i++) {
		last = strtoul(at, &at, 10);
		if (i < limit)
			values[i] = last;
	}
	return last;
}

static void owner_read(const struct jit_request *request, struct opener_reply *reply,
		       int *directory)
{
	struct jit_owner *owner = &reply->owner;
	uint32_t tid = request->dump.root.tid;
	_cleanup_(freep) char *path = xasprintf("/proc/%u/status", tid);
	_cleanup_(vector_freep) struct buffer text = {};
	_cleanup_(closep) int root = tid ? root_open(tid) : -1;
	const char *status;

	if (root < 0 || io_read_file(path, MIB, &text))
		return;
	status = buffer_string(&text);
	if (field_read(status, "\nTgid:", NULL, 0) != request->pid)
		return;
	owner->pid = field_read(status, "\nNStgid:", NULL, 0) ?: request->pid;
	field_read(status, "\nUid:", owner->users, ARRAY_SIZE(owner->users));
	closep(directory);
	*directory = open_in_root(root, "/tmp", O_DIRECTORY, 0);
	reply->pins_mount = *directory >= 0 && !descriptor_unpin(*directory, &request->dump.root);
}

/*
 * Anyone may write to /tmp, and lsprofd can read any file, so a perf map must be the process's own.
 */
static int log_check(int fd, const struct jit_request *request, const struct jit_owner *owner)
{
	struct file_id id;
	struct stat status;
	bool is_own = false;

	if (fd < 0)
		return -ENOENT;
	if (file_id_read(fd, &id, NULL) || fstat(fd, &status) || status.st_nlink > 1 ||
	    !file_system_is_plain(fd))
		return -EKEYREJECTED;
	if (id.modified + START_SLACK < request->started)
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(owner->users); i++)
		is_own |= id.owner == owner->users[i];
	return is_own ? 0 : -EKEYREJECTED;
}

static int map_open(int directory, const struct jit_owner *owner)
{
	_cleanup_(freep) char *name = xasprintf("perf-%u.map", owner->pid);

	return open_in_root(directory, name, O_NOFOLLOW, 0);
}

/* A perf map goes first: runtimes that write both buffer their jitdump. */
void jit_find(const struct opener_message *message, struct opener_reply *reply, int *fds)
{
	const struct jit_request *request = &message->jit;
	_cleanup_(closep) int fd = -1;
	int err;

	reply->owner = request->owner;
	reply->format = message->format;
	if (fds[SLOT_LOG] < 0)
		owner_read(request, reply, &fds[SLOT_DIRECTORY]);
	fd = map_open(fds[SLOT_DIRECTORY], &reply->owner);
	err = log_check(fd, request, &reply->owner);
	if (!err) {
		closep(&fds[SLOT_LOG]);
		fds[SLOT_LOG] = take_fd(&fd);
		reply->format = JIT_PERF_MAP;
	} else if (fds[SLOT_LOG] < 0 && reply->owner.pid &&
		   jit_dump_pid(request->dump.path) == reply->owner.pid) {
		/* The process has mapped this file, so it has the right to read it. */
		fds[SLOT_LOG] = mapped_file_open(&request->dump, &reply->ids[0]);
		reply->format = JIT_DUMP;
		if (fds[SLOT_LOG] >= 0)
			reply->pins_mount |= !descriptor_unpin(fds[SLOT_LOG], &request->dump.root);
	}
	if (fds[SLOT_LOG] < 0 || file_id_read(fds[SLOT_LOG], &reply->ids[0], NULL)) {
		closep(&fds[SLOT_LOG]);
		reply->error = err == -EKEYREJECTED ? err : 0;
	}
}
