#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
};

int io_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(fd, (const char *)data + done, size - done);

		if (count >= 0)
			done += count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

int io_read_all(int fd, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));

		if (count <= 0)
			return count ? -errno : -EPIPE;
		done += count;
	}
	return 0;
}

bool io_read_or_zero(int fd, void *to, uint64_t size, uint64_t offset)
{
	if (!size || pread(fd, to, size, (off_t)offset) == (ssize_t)size)
		return true;
	memset(to, 0, size);
	return false;
}

int io_read_file(const char *path, size_t limit, struct buffer *out)
{
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : io_read_rest(fd, limit, out);
}

int io_read_rest(int fd, size_t limit, struct buffer *out)
{
	for (out->count = 0; out->count <= limit;) {
		ssize_t count;

		vector_reserve(out, out->count + 4096);
		count = read(fd, out->items + out->count, out->capacity - out->count);
		if (count <= 0)
			return count ? -errno : 0;
		out->count += count;
	}
	return -EFBIG;
}

bool io_is_regular_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static int folder_make(const char *path, mode_t mode)
{
	_cleanup_(freep) char *parent = xstrdup(path);
	char *slash = strrchr(parent, '/');

	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !slash || slash == parent)
		return -errno;
	*slash = 0;
	return folder_make(parent, 0755) ?: mkdir(path, mode) && errno != EEXIST ? -errno : 0;
}

int io_open_own_folder(const char *path, mode_t mode)
{
	_cleanup_(closep) int fd = -1;
	struct stat status;
	int err = folder_make(path, mode);

	if (err)
		return err;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status))
		return -errno;
	return status.st_uid != geteuid() || status.st_mode & 022 ? -EPERM : take_fd(&fd);
}

bool io_disk_has_room(int fd, unsigned int reserves, uint64_t size)
{
	const uint64_t largest_reserve = (256 * MIB);
	struct statvfs system;

	/* Some file systems have no size. */
	if (fstatvfs(fd, &system) || !system.f_blocks)
		return true;
	return system.f_bavail * system.f_frsize >=
	       size + reserves * MIN(system.f_blocks * system.f_frsize / 20, largest_reserve);
}

int io_read_number(const char *path, int64_t *ret)
{
	_cleanup_(vector_freep) struct buffer text = {};
	int err = io_read_file(path, 64, &text);
	int64_t value;
	char *end;

	if (err)
		return err;
	value = strtoll(buffer_string(&text), &end, 10);
	if (end == (char *)text.items)
		return -EINVAL;
	*ret = value;
	return 0;
}

/* The message starts with a bit for each slot that has a descriptor. */
int io_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
	uint32_t slots = 0;
	struct iovec parts[] = { { &slots, sizeof(slots) }, { (void *)data, size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	union control control = { .bytes = {} };
	size_t used = 0;
	ssize_t count;

	for (size_t i = 0; i < fd_count; i++) {
		if (fds[i] < 0)
			continue;
		slots |= 1U << i;
		memcpy(control.bytes + CMSG_LEN(used++ * sizeof(int)), &fds[i], sizeof(int));
	}
	if (used) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(used * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(used * sizeof(int));
	}
	count = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
	if (count < 0)
		return -errno;
	return (size_t)count == sizeof(slots) + size ? 0 : -EIO;
}

int io_receive(int socket, void *data, size_t size, int *fds, size_t fd_count)
{
	uint32_t slots = 0;
	struct iovec parts[] = { { &slots, sizeof(slots) }, { data, size } };
	union control control;
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(fd_count * sizeof(int)) };
	ssize_t count =
		TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_WAITALL));
	const struct cmsghdr *header = count > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	size_t length = header && header->cmsg_type == SCM_RIGHTS ? header->cmsg_len : 0, used = 0;

	for (size_t i = 0; i < fd_count; i++) {
		fds[i] = -1;
		if (slots & 1U << i && CMSG_LEN(used * sizeof(int)) < length)
			memcpy(&fds[i], control.bytes + CMSG_LEN(used++ * sizeof(int)),
			       sizeof(int));
	}
	if (count == (ssize_t)(sizeof(slots) + size))
		return 0;
	io_close_all(fds, fd_count);
	return -EPIPE;
}

void io_close_all(int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		closep(&fds[i]);
}

int io_watch_edges(int epoll, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}
