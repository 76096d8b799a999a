/* Copies a file to memory, without looking at what it holds. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/cleanup.h"
#include "daemon/inspect/opener_child.h"

static bool still_is(int fd, const struct file_id *id)
{
	struct file_id now;

	return file_id_read(fd, &now, NULL) == 0 && file_id_same_content(id, &now);
}

int file_copy(int fd, const struct file_id *id, struct file_id *ret)
{
	_cleanup_(closep) int from = file_system_is_plain(fd) ? descriptor_reopen(fd) : -1;
	_cleanup_(closep) int to = memfd_create("backup", MFD_CLOEXEC);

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
