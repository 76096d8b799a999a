/* Copies a file to memory, without looking at what it holds. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/inspect/opener_child.h"

#define MAX_MEMFD_NAME 249

static bool still_is(int fd, const struct file_id *id)
{
	struct file_id now;

	return file_id_read(fd, &now, NULL) == 0 && file_id_same_content(id, &now);
}

/* The copy has the path of the original as its name, so that /proc shows what it is. */
static int memory_file_create(int original)
{
	_cleanup_(freep) char *link = xasprintf("/proc/self/fd/%d", original);
	char name[MAX_MEMFD_NAME + 1] = "";

	return memfd_create(readlink(link, name, MAX_MEMFD_NAME) > 0 ? name : "backup",
			    MFD_CLOEXEC);
}

int file_copy(int fd, const struct file_id *id, struct file_id *ret)
{
	_cleanup_(closep) int from = file_system_is_plain(fd) ? descriptor_reopen(fd) : -1;
	_cleanup_(closep) int to = memory_file_create(fd);

	if (from < 0 || to < 0)
		return -ENOENT;
	/* A limit on the size of files holds for those in memory too. */
	signal(SIGXFSZ, SIG_IGN);
	for (off_t done = 0; (uint64_t)done < id->size;)
		if (sendfile(to, from, &done, id->size - done) <= 0)
			return -EIO;
	if (!still_is(from, id))
		return -ESTALE;
	return file_id_read(to, ret, NULL) ?: take_fd(&to);
}
