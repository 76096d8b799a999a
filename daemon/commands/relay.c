#include "daemon/commands/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/common/log.h"

/* At least this much of the latest output is kept, and at most twice as much. */
#define HELD_SIZE MIB

struct backlog {
	struct buffer bytes;
	uint64_t dropped;
};

/* One read empties the pipe. Returns false once nobody can write to it. */
static bool backlog_read(struct backlog *backlog, int input)
{
	static char chunk[HELD_SIZE / 2];
	struct buffer *bytes = &backlog->bytes;
	ssize_t count = read(input, chunk, sizeof(chunk));

	if (count <= 0)
		return count < 0;
	if (bytes->count + count > 2 * HELD_SIZE) {
		size_t cut = bytes->count - HELD_SIZE;
		const uint8_t *line_end = memrchr(bytes->items, '\n', cut);

		if (line_end && line_end >= bytes->items + count)
			cut = line_end + 1 - bytes->items;
		vector_remove(bytes, 0, cut);
		backlog->dropped += cut;
	}
	buffer_append(bytes, chunk, count);
	return true;
}

static void backlog_write(struct backlog *backlog)
{
	if (backlog->dropped)
		log_line(
			"left out the first %lu bytes of the command's output; redirect it to keep all",
			backlog->dropped);
	io_write_all(STDOUT_FILENO, backlog->bytes.items, backlog->bytes.count);
	backlog->bytes.count = backlog->dropped = 0;
}

static _Noreturn void relay_run(int input, int control)
{
	struct pollfd fds[] = { { .fd = input, .events = POLLIN },
				{ .fd = control, .events = POLLIN } };
	struct backlog backlog = {};
	bool is_holding = true;

	while (fds[0].fd >= 0 || fds[1].fd >= 0) {
		char request;

		poll(fds, ARRAY_SIZE(fds), -1);
		is_holding &= !fds[1].revents;
		if (!backlog_read(&backlog, input))
			fds[0].fd = -1;
		if (!is_holding)
			backlog_write(&backlog);
		if (fds[1].revents &&
		    (io_read_all(control, &request, 1) || io_write_all(control, &request, 1)))
			fds[1].fd = -1;
	}
	_exit(0);
}

int relay_start(struct relay *relay, const struct account *account)
{
	_cleanup_(closep) int output = -1, control = -1;
	int pair[2];
	pid_t pid;

	if (pipe2(pair, O_CLOEXEC))
		return -errno;
	output = pair[0];
	relay->input = pair[1];
	/* A script opens the pipe anew when it writes to /dev/stderr. */
	if ((account->is_other && fchown(output, account->uid, account->gid)) ||
	    fcntl(output, F_SETFL, O_NONBLOCK) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return -errno;
	control = pair[0];
	relay->control = pair[1];
	pid = fork();
	if (pid)
		return pid < 0 ? -errno : 0;
	relay_deinit(relay);
	/* It may outlive lsprofd, so it keeps no pipe of the caller's open. */
	dup2(STDOUT_FILENO, STDIN_FILENO);
	dup2(STDOUT_FILENO, STDERR_FILENO);
	prctl(PR_SET_NAME, "lsprofd-relay");
	/* CMD fails in the same way, and says so. */
	if (account_become(account))
		_exit(EXIT_OWN_FAILURE);
	relay_run(output, control);
}

void relay_flush(const struct relay *relay, int wake_fd)
{
	struct pollfd fds[] = { { .fd = relay->control, .events = POLLIN },
				{ .fd = wake_fd, .events = POLLIN } };
	char request = 0;

	if (relay->control < 0 || io_write_all(relay->control, &request, 1))
		return;
	poll(fds, ARRAY_SIZE(fds), -1);
	if (fds[0].revents)
		io_read_all(relay->control, &request, 1);
}

void relay_deinit(struct relay *relay)
{
	closep(&relay->input);
	closep(&relay->control);
}
