#include "daemon/commands/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/commands/command_runtime.h"
#include "daemon/common/log.h"

struct failure {
	int is_exec;
	int err;
};

static _Noreturn void child_run(int socket, char **arguments, const struct account *account,
				const struct signals *signals, bool redirect)
{
	struct failure failure = { false, account_become(account) };
	struct command_runtime runtime = {};
	char go;

	if (!failure.err)
		command_runtime_guess(arguments[0], &runtime);
	if (io_write_all(socket, &runtime, sizeof(runtime)) || io_read_all(socket, &go, 1))
		_exit(EXIT_OWN_FAILURE);
	if (!failure.err) {
		if (redirect)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		signals_restore(signals);
		execvp(arguments[0], arguments);
		failure = (struct failure){ true, -errno };
	}
	io_write_all(socket, &failure, sizeof(failure));
	_exit(EXIT_OWN_FAILURE);
}

int command_fork(struct command *command, char **arguments, char *environment,
		 const struct account *account, const struct signals *signals, bool redirect)
{
	int pair[2], err;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return -errno;
	*command = (struct command){ .arguments = arguments, .pid = fork(), .socket = pair[0] };
	err = command->pid < 0 ? -errno : 0;
	if (command->pid == 0) {
		close(pair[0]);
		for (; *environment; environment += strlen(environment) + 1)
			putenv(environment);
		child_run(pair[1], arguments, account, signals, redirect);
	}
	close(pair[1]);
	return err;
}

void command_prepare_runtime(const struct command *command, struct pipeline *pipeline)
{
	struct command_runtime runtime;

	if (io_read_all(command->socket, &runtime, sizeof(runtime)) == 0)
		command_runtime_expect(&runtime, pipeline);
}

int command_start(struct command *command)
{
	_cleanup_(closep) int socket = take_fd(&command->socket);
	struct failure failure;

	/* A successful exec closes the other end. */
	if (io_write_all(socket, "", 1) || io_read_all(socket, &failure, sizeof(failure)))
		return 0;
	waitpid(command->pid, NULL, 0);
	if (!failure.is_exec)
		return fail(EXIT_OWN_FAILURE,
			    "cannot change to the command's user: %s; run lsprofd as root",
			    error_text(failure.err));
	if (failure.err == -ENOENT)
		return fail(EXIT_NOT_FOUND,
			    "cannot run %s: not found; check its name, and the PATH that sudo sets",
			    command->arguments[0]);
	return fail(EXIT_CANNOT_RUN,
		    "cannot run %s: %s; check that it is a program that the user may execute",
		    command->arguments[0], error_text(failure.err));
}

bool command_has_ended(struct command *command)
{
	if (command->pid > 0 && !command->has_ended)
		command->has_ended = waitpid(command->pid, &command->status, WNOHANG) > 0;
	return command->has_ended;
}

void command_deinit(struct command *command)
{
	if (!command->arguments || command->socket < 0)
		return;
	closep(&command->socket);
	if (command->pid > 0)
		waitpid(command->pid, NULL, 0);
}
