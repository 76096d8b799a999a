/* Keeps the descriptors that the opener returns from making umount fail. */
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/inspect/opener_child.h"

/* The kernel's default for fs.mount-max. */
#define MAX_MOUNTS 100000

struct mount_place {
	uint64_t id;
	uint64_t device;
};

static struct mount_place mount_of(int folder, const char *path)
{
	struct statx status = {};

	statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status);
	return (struct mount_place){ .id = status.stx_mnt_id,
				     .device =
					     makedev(status.stx_dev_major, status.stx_dev_minor) };
}

/* A @tid of 0 is the opener itself. */
static char *proc_path(uint32_t tid, const char *name)
{
	return tid ? xasprintf("/proc/%u/%s", tid, name) : xasprintf("/proc/self/%s", name);
}

/* Nobody waits to unmount the root of a mount namespace. The root of a chroot has another path. */
static bool is_namespace_root(uint32_t tid, uint64_t mount)
{
	_cleanup_(freep) char *link = proc_path(tid, "root");
	char target[2];

	return readlink(link, target, sizeof(target)) == 1 && mount_of(AT_FDCWD, link).id == mount;
}

/*
 * A cloned mount keeps its file system alive after umount has succeeded. That misleads whoever goes
 * on to detach the disk, so only tmpfs, ramfs and the root's own device are cloned. The type comes
 * from mountinfo, since statfs may wait for a server.
 */
static bool may_outlive_umount(uint32_t tid, struct mount_place mount)
{
	_cleanup_(freep) char *path = proc_path(tid, "mountinfo"), *line = NULL;
	_cleanup_(fclosep) FILE *mounts = fopen(path, "re");
	size_t size = 0;

	for (int i = 0; mounts && i < MAX_MOUNTS && getline(&line, &size, mounts) > 0; i++)
		if (strtoull(line, NULL, 10) == mount.id)
			return strstr(line, " - tmpfs ") || strstr(line, " - ramfs ") ||
			       mount.device == mount_of(AT_FDCWD, "/").device;
	return false;
}

static bool can_clone(void)
{
	cap_t own = cap_get_proc();
	cap_flag_value_t has_admin = CAP_CLEAR;

	cap_get_flag(own, CAP_SYS_ADMIN, CAP_EFFECTIVE, &has_admin);
	cap_free(own);
	return has_admin == CAP_SET;
}

/* Puts a detached clone of the mount, whose root is the same file, in the place of @fd. */
static bool clone_here(int fd)
{
	_cleanup_(closep) int tree = (int)syscall(
		SYS_open_tree, fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

	return tree >= 0 && dup3(tree, fd, O_CLOEXEC) == fd;
}

/* Only a member of its namespace may clone a mount, so a process that shares @fd goes there. */
static bool clone_in_namespace(uint32_t tid, int fd)
{
	_cleanup_(freep) char *path = proc_path(tid, "ns/mnt");
	_cleanup_(closep) int namespace = open(path, O_RDONLY | O_CLOEXEC);
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL);
	int status = 1;

	if (!pid)
		_exit(setns(namespace, CLONE_NEWNS) || !clone_here(fd));
	return pid > 0 && waitpid(pid, &status, __WCLONE) == pid && !status;
}

bool descriptor_unpin(int fd, const struct root_route *route)
{
	uint32_t tids[2 + OPENER_RELATIVES] = { 0, route->tid };
	struct mount_place mount = mount_of(fd, "");
	size_t count = 2;

	for (size_t i = 0; i < OPENER_RELATIVES && route->relatives[i]; i++)
		tids[count++] = route->relatives[i];
	for (size_t i = 0; i < count; i++)
		if (is_namespace_root(tids[i], mount.id))
			return true;
	for (size_t i = 0; i < count && can_clone(); i++)
		if (may_outlive_umount(tids[i], mount))
			return tids[i] ? clone_in_namespace(tids[i], fd) : clone_here(fd);
	return false;
}
