#include "daemon/commands/command.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/commands/command_runtime.h"
#include "daemon/common/log.h"
#include "daemon/kinds/heap/preload.h"

/* A signal to lsprofd may have gone to the command as well, which then gets this long to end. */
#define COMMAND_GRACE SECOND

struct failure {
	int is_exec;
	int err;
};

static _Noreturn void child_run(int socket, char **arguments, const struct account *account,
				const struct signals *signals, const int *streams)
{
	struct failure failure = { false, account_become(account) };
	struct command_runtime runtime = {};
	char go;

	if (!failure.err)
		command_runtime_guess(arguments[0], &runtime);
	if (io_write_all(socket, &runtime, sizeof(runtime)) || io_read_all(socket, &go, 1))
		_exit(EXIT_OWN_FAILURE);
	if (!failure.err) {
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			if (streams[fd] >= 0)
				dup2(streams[fd], fd);
		signals_restore(signals);
		execvp(arguments[0], arguments);
		failure = (struct failure){ true, -errno };
	}
	io_write_all(socket, &failure, sizeof(failure));
	_exit(EXIT_OWN_FAILURE);
}

static int child_fork(struct command *command, char **arguments, char *environment,
		      const struct account *account, const struct signals *signals,
		      const int *streams)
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
		child_run(pair[1], arguments, account, signals, streams);
	}
	close(pair[1]);
	return err;
}

int command_prepare(struct command *command, struct options *options, const struct account *account,
		    struct signals *signals, const int *streams)
{
	_cleanup_(vector_freep) struct buffer settings = {};
	bool is_subject = !options->all && selection_is_everything(&options->selection);
	bool preloads = is_subject && options_take_kind(options, KIND_HEAP);
	int err;

	if (preloads && preload_settings_make(options->heap_interval, &settings))
		return EXIT_FAILED;
	err = child_fork(command, options->command, buffer_string(&settings), account, signals,
			 streams);
	if (err)
		return fail(EXIT_FAILED, "cannot fork: %s; raise the limit on processes",
			    error_text(err));
	command->is_subject = is_subject;
	command->has_preloaded = preloads;
	signals->has_command = true;
	if (is_subject)
		vector_push(&options->selection.pids, command->pid);
	return 0;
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
	struct rusage usage;

	if (command->pid > 0 && !command->has_ended &&
	    wait4(command->pid, &command->status, WNOHANG, &usage) > 0) {
		command->has_ended = true;
		command->peak_size = usage.ru_maxrss * KIB;
	}
	return command->has_ended;
}

int command_check_preload(const struct command *command, const struct counters *counters)
{
	if (!command->has_preloaded || counters->samples || counters->heaps_started)
		return 0;
	return fail(
		EXIT_FAILED,
		"%s has not loaded the heap library; it must be linked dynamically against glibc, not set-user-ID, and able to read %s",
		command->arguments[0], preload_path().text);
}

/* Ctrl-C reaches the command too, so lsprofd waits for it, as a shell would. */
static int outcome_await(struct command *command, struct signals *signals)
{
	uint64_t deadline =
		signals->received && !signals->from_terminal ? clock_now() + COMMAND_GRACE : NEVER;
	int status;

	while (!command_has_ended(command)) {
		if (clock_now() >= deadline) {
			log_info("%s runs on, as process %d", command->arguments[0], command->pid);
			return -signals->received;
		}
		poll(&(struct pollfd){ .fd = signals->fd, .events = POLLIN }, 1,
		     clock_timeout_ms(deadline));
		if (signals_poll(signals) && deadline == NEVER)
			deadline = clock_now() + COMMAND_GRACE;
	}
	status = command->status;
	return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

int command_finish(struct command *command, struct signals *signals, int status)
{
	int outcome = 0;

	if (status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND)
		return status;
	if (command->pid > 0 && command->socket < 0 && status != EXIT_OWN_FAILURE)
		outcome = outcome_await(command, signals);
	return status ? EXIT_OWN_FAILURE : outcome;
}

void command_deinit(struct command *command)
{
	if (!command->arguments || command->socket < 0)
		return;
	closep(&command->socket);
	if (command->pid > 0)
		waitpid(command->pid, NULL, 0);
}
