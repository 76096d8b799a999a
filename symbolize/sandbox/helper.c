#include "symbolize/sandbox/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/self.h"

static int process_start(struct helper *helper)
{
	char *const arguments[] = { HELPER_NAME, NULL };
	posix_spawn_file_actions_t actions;
	int pair[2], err;
	pid_t pid = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
	/* A child stuck on a mount must not keep a pipe from lsprofd open. */
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	err = self_spawn(arguments, &actions, &pid);
	helper->pid = pid;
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

/* @victim is the helper's pid, or its negative for the children too. */
static void process_stop(struct helper *helper, pid_t victim)
{
	if (helper->socket < 0)
		return;
	closep(&helper->socket);
	kill(victim, SIGKILL);
	waitpid(helper->pid, NULL, 0);
}

void helper_stop(struct helper *helper)
{
	process_stop(helper, -helper->pid);
}

void helper_restart(struct helper *helper)
{
	LOCK_SCOPE(&helper->lock);

	process_stop(helper, helper->pid);
	process_start(helper);
}

static int request_send(struct helper *helper, enum helper_role role, const int *fds, size_t count)
{
	struct helper_request request = { role, helper->memory_limit };
	LOCK_SCOPE(&helper->lock);

	return helper->socket < 0 ? -EPIPE :
				    io_send(helper->socket, &request, sizeof(request), fds, count);
}

int helper_spawn(struct helper *helper, enum helper_role role, const int *files, size_t count)
{
	int pair[2], fds[1 + HELPER_MAX_FILES], err;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return -errno;
	fds[0] = pair[1];
	for (size_t i = 0; i < count; i++)
		fds[1 + i] = files[i];
	err = request_send(helper, role, fds, 1 + count);
	if (err == -EPIPE || err == -ECONNRESET) {
		helper_restart(helper);
		err = request_send(helper, role, fds, 1 + count);
	}
	close(pair[1]);
	if (err)
		close(pair[0]);
	return err == -ECONNRESET ? -EPIPE : err ?: pair[0];
}
