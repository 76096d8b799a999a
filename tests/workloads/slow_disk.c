/*
 * A library to preload. It logs each rename and each sync of a folder to the file "calls", and
 * fdatasync() hangs while the file "hang" exists.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void call_log(const char *call, const char *name)
{
	int log = open("calls", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);

	dprintf(log, "%s %s\n", call, name);
	close(log);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	call_log("rename", to);
	return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0);
}

int fsync(int fd)
{
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
		call_log("sync", "folder");
	return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
	while (access("hang", F_OK) == 0)
		usleep(100000);
	return (int)syscall(SYS_fdatasync, fd);
}
