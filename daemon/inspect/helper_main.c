#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/self.h"
#include "daemon/inspect/opener_child.h"
#include "symbolize/sandbox/helper.h"
#include "symbolize/sandbox/reader_child.h"

/* If SIGCHLD were ignored, the children's CPU time would be accounted nowhere. */
static void children_reap(int number)
{
	int saved = errno;

	(void)number;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	errno = saved;
}

static _Noreturn void child_run(const struct helper_request *request, int *fds,
				scmp_filter_ctx filter)
{
	close(STDIN_FILENO);
	if (request->role == HELPER_OPENER)
		_exit(opener_child_main(fds[0]));
	self_volunteer_for_oom();
	_exit(reader_child_main(fds[0], fds + 1, filter, request->memory_limit));
}

/* A child that has not been reaped keeps its pid, so the pidfd cannot be another process's. */
static void child_fork(const struct helper_request *request, int *fds, scmp_filter_ctx filter)
{
	_cleanup_(closep) int pidfd = -1;
	sigset_t all, before;
	int32_t pid;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid = fork();
	if (pid > 0)
		pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (!pid)
		child_run(request, fds, filter);
	io_send(fds[0], &pid, sizeof(pid), &pidfd, 1);
}

int helper_main(void)
{
	scmp_filter_ctx filter = sandbox_filter_create();
	sigset_t none;

	self_begin(HELPER_NAME);
	if (!filter || chdir("/"))
		return 1;
	/* A service manager signals every process, and the last window still has to be named. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_handler = children_reap, .sa_flags = SA_RESTART }, NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	for (;;) {
		struct helper_request request;
		int fds[1 + HELPER_MAX_FILES];

		/* The daemon has gone, and nobody is left to limit the children. */
		if (io_receive(STDIN_FILENO, &request, sizeof(request), fds, ARRAY_SIZE(fds)))
			return getsid(0) == getpid() ? kill(0, SIGKILL) : 0;
		child_fork(&request, fds, filter);
		io_close_all(fds, ARRAY_SIZE(fds));
	}
}
