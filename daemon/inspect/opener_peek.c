/* Opens a waiting thread's memory for the peeker, and relays the answer without parsing it. */
#include <errno.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/inspect/opener_child.h"
#include "symbolize/sandbox/peeker_child.h"

/* An opener has one peeker, since a fork and a new sandbox would cost many times a request. */
static int peeker_socket = -1;

static int peeker_start(void)
{
	int pair[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return -errno;
	child = fork();
	if (child == 0) {
		dup2(pair[1], STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		_exit(peeker_child_main(STDIN_FILENO));
	}
	if (child > 0)
		peeker_socket = take_fd(&pair[0]);
	io_close_all(pair, ARRAY_SIZE(pair));
	return child < 0 ? -EAGAIN : 0;
}

static int answer_read(struct buffer *out)
{
	uint64_t size;
	int err = io_read_all(peeker_socket, &size, sizeof(size));

	if (err || size > PEEKER_MAX_ANSWER)
		return err ?: -EPROTO;
	vector_reserve(out, size);
	err = io_read_all(peeker_socket, out->items, size);
	out->count = err ? 0 : size;
	return err;
}

static int peeker_call(const struct peek_request *request, int memory, struct buffer *out)
{
	int err = peeker_socket < 0 ? peeker_start() : 0;

	if (!err)
		err = io_send(peeker_socket, request, sizeof(*request), &memory, 1);
	if (!err)
		err = io_write_all(peeker_socket, request + 1, peek_batch_rest(request));
	if (!err)
		err = answer_read(out);
	if (err)
		closep(&peeker_socket);
	return err;
}

int thread_peek(const struct peek_request *first, int socket, struct buffer *out)
{
	_cleanup_(freep) struct peek_request *request =
		xcalloc(1, sizeof(*first) + peek_batch_rest(first));
	_cleanup_(closep) int memory = -1;
	int err = io_read_all(socket, request + 1, peek_batch_rest(first));

	if (err)
		return err;
	*request = *first;
	memory = memory_open(request->tid);
	if (memory < 0)
		return -errno;
	/* The first peeker may have been killed, or have used up its CPU time. */
	return peeker_call(request, memory, out) ? peeker_call(request, memory, out) : 0;
}
