#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/self.h"
#include "symbolize/helper/helper.h"
#include "symbolize/helper/opener_child.h"
#include "symbolize/helper/reader_child.h"

/* Were they ignored, their CPU time would be counted nowhere. */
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

int helper_main(void)
{
	scmp_filter_ctx filter = sandbox_filter_create();
	sigset_t none;

	prctl(PR_SET_NAME, HELPER_NAME);
	closefrom(STDERR_FILENO + 1);
	if (!filter || chdir("/"))
		return 1;
	/* A service manager signals every process, and the last window still has to be named. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_handler = children_reap, .sa_flags = SA_RESTART }, NULL);
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	for (;;) {
		struct helper_request request;
		int fds[1 + HELPER_MAX_FILES];

		if (io_receive(STDIN_FILENO, &request, sizeof(request), fds, ARRAY_SIZE(fds)))
			return 0;
		if (fork() == 0)
			child_run(&request, fds, filter);
		io_close_all(fds, ARRAY_SIZE(fds));
	}
}
