#include "symbolize/helper/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/self.h"

#define CANCEL_CHECK_INTERVAL (100 * MILLISECOND)

static int process_start(struct helper *helper)
{
	char *const arguments[] = { HELPER_NAME, NULL };
	posix_spawn_file_actions_t actions;
	int pair[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
	/* A child stuck on a mount must not keep a pipe from lsprofd open. */
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	err = self_spawn(arguments, &actions, &helper->pid);
	posix_spawn_file_actions_destroy(&actions);
	close(pair[1]);
	helper->socket = pair[0];
	if (err)
		closep(&helper->socket);
	return err;
}

int helper_start(struct helper *helper, uint64_t memory_limit)
{
	*helper = (struct helper){ .lock = PTHREAD_MUTEX_INITIALIZER,
				   .socket = -1,
				   .memory_limit = memory_limit,
				   .hurry_at = NEVER,
				   .deadline = NEVER };
	return process_start(helper);
}

void helper_stop(struct helper *helper)
{
	if (helper->socket < 0)
		return;
	closep(&helper->socket);
	/* Its process group: a reader whose answer nobody waits for may still be at work. */
	kill(-helper->pid, SIGKILL);
	waitpid(helper->pid, NULL, 0);
}

int helper_spawn(struct helper *helper, enum helper_role role, const int *files, size_t count)
{
	struct helper_request request = { role, helper->memory_limit };
	int pair[2], fds[1 + HELPER_MAX_FILES], err = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return -errno;
	fds[0] = pair[1];
	for (size_t i = 0; i < count; i++)
		fds[1 + i] = files[i];
	pthread_mutex_lock(&helper->lock);
	for (int attempt = 0; attempt < 2; attempt++) {
		err = io_send(helper->socket, &request, sizeof(request), fds, 1 + count);
		if (err != -EPIPE && err != -ECONNRESET && helper->socket >= 0)
			break;
		/* Someone has killed it. */
		helper_stop(helper);
		process_start(helper);
	}
	pthread_mutex_unlock(&helper->lock);
	close(pair[1]);
	if (err)
		close(pair[0]);
	return err ?: pair[0];
}

int helper_wait(struct helper *helper, int socket, uint64_t deadline)
{
	for (;;) {
		uint64_t now = clock_now();

		if (now > helper->deadline)
			return -ECANCELED;
		if (poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1,
			 clock_timeout_ms(MIN(deadline, now + CANCEL_CHECK_INTERVAL))) > 0)
			return 0;
		if (now > deadline)
			return -ETIMEDOUT;
	}
}

int helper_read(struct helper *helper, int socket, void *data, size_t size, uint64_t deadline)
{
	for (size_t done = 0; done < size;) {
		int err = helper_wait(helper, socket, deadline);
		ssize_t count;

		if (err)
			return err;
		count = read(socket, (char *)data + done, size - done);
		if (count <= 0)
			return -EPIPE;
		done += count;
	}
	return 0;
}
