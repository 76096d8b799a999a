#include "symbolize/helper/opener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "symbolize/helper/opener_child.h"

static uint64_t nanoseconds(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

int file_id_read(int fd, struct file_id *ret, uint64_t *born)
{
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
		  &status))
		return -errno;
	if (!S_ISREG(status.stx_mode))
		return -EINVAL;
	*ret = (struct file_id){ makedev(status.stx_dev_major, status.stx_dev_minor),
				 status.stx_ino, status.stx_size, nanoseconds(status.stx_mtime),
				 nanoseconds(status.stx_ctime) };
	if (born)
		*born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0;
	return 0;
}

void opener_close(struct opener *opener)
{
	closep(&opener->socket);
}

static int exchange(struct opener *opener, const struct opener_message *message,
		    struct opener_reply *reply, int *fd, struct buffer *text)
{
	uint64_t deadline = clock_now() + OPENER_SECONDS * SECOND;
	int err;

	if (opener->socket < 0)
		opener->socket = helper_spawn(opener->helper, HELPER_OPENER, -1);
	if (opener->socket < 0)
		return opener->socket;
	err = io_send(opener->socket, message, sizeof(*message), NULL, 0);
	err = err ?: helper_wait(opener->helper, opener->socket, deadline);
	if (!err && io_receive(opener->socket, reply, sizeof(*reply), fd, 1) != sizeof(*reply))
		err = -EPIPE;
	if (!err && text) {
		vector_reserve(text, reply->text_size);
		text->count = reply->text_size;
		err = helper_read(opener->helper, opener->socket, text->items, text->count,
				  deadline);
	}
	/* A child that is stuck is left to its alarm. */
	if (err)
		opener_close(opener);
	return err;
}

static int ask(struct opener *opener, const struct opener_message *message,
	       struct opener_reply *reply, int *fd, struct buffer *text)
{
	int err = exchange(opener, message, reply, fd, text);

	if (err == -EPIPE || err == -ECONNRESET)
		err = exchange(opener, message, reply, fd, text);
	return err ?: (int)reply->error;
}

int opener_open(struct opener *opener, const struct open_request *request, struct file_id *ret)
{
	struct opener_reply reply = {};
	int fd = -1;
	int err = ask(opener, &(struct opener_message){ false, *request }, &reply, &fd, NULL);

	if (err)
		return err;
	*ret = reply.id;
	return fd < 0 ? -EMFILE : fd;
}

int opener_scan(struct opener *opener, uint32_t tid, struct buffer *text)
{
	_cleanup_(closep) int none = -1;
	struct opener_reply reply = {};

	return ask(opener, &(struct opener_message){ true, { .tid = tid } }, &reply, &none, text);
}
