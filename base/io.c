#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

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

int io_read_file(const char *path, size_t limit, struct buffer *out)
{
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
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

int io_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control = { .bytes = {} };
	ssize_t count;

	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
	}
	count = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
	if (count < 0)
		return -errno;
	return (size_t)count == size ? 0 : -EIO;
}

ssize_t io_receive(int socket, void *data, size_t size, int *fds, size_t fd_count)
{
	struct iovec part = { data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control control;
	struct cmsghdr *header;
	ssize_t count;

	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_LEN(fd_count * sizeof(int));
	}
	count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (count < 0)
		return -errno;
	header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
	return count;
}
