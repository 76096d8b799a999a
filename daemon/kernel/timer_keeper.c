#include "daemon/kernel/timer_keeper.h"

#include <errno.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/kernel/prerequisites.h"

#define TIMEOUT_SECONDS 2

struct reply {
	struct perf_request request;
	int64_t error;
};

/* Keeps CAP_SYS_ADMIN alone, or all but that. */
static void capabilities_split(bool is_keeper)
{
	const cap_value_t admin = CAP_SYS_ADMIN;
	cap_t set = is_keeper ? cap_init() : cap_get_proc();

	cap_set_flag(set, CAP_EFFECTIVE, 1, &admin, is_keeper ? CAP_SET : CAP_CLEAR);
	cap_set_flag(set, CAP_PERMITTED, 1, &admin, is_keeper ? CAP_SET : CAP_CLEAR);
	cap_set_flag(set, CAP_INHERITABLE, 1, &admin, CAP_CLEAR);
	cap_set_proc(set);
	cap_free(set);
}

static _Noreturn void keeper_run(int socket)
{
	struct reply reply = {};
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "lsprofd-timers");
	dup2(socket, STDIN_FILENO);
	closefrom(STDOUT_FILENO);
	capabilities_split(true);
	while (io_receive(STDIN_FILENO, &reply.request, sizeof(reply.request), NULL, 0) == 0) {
		_cleanup_(closep) int fd = perf_event_open(&reply.request);

		reply.error = MIN(fd, 0);
		io_send(STDIN_FILENO, &reply, sizeof(reply), &fd, 1);
	}
	_exit(0);
}

int timer_keeper_start(void)
{
	int pair[2] = { -1, -1 };
	pid_t pid = 1;

	if (!host_can_spare_admin())
		return -1;
	if (host_is_paranoid())
		pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ? -1 : fork();
	if (!pid)
		keeper_run(pair[1]);
	closep(&pair[1]);
	if (pid < 0) {
		closep(&pair[0]);
		return -1;
	}
	if (pair[0] >= 0)
		setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO,
			   &(struct timeval){ .tv_sec = TIMEOUT_SECONDS }, sizeof(struct timeval));
	capabilities_split(false);
	return pair[0];
}

int timer_keeper_open(int socket, const struct perf_request *request)
{
	int err;

	if (socket < 0)
		return perf_event_open(request);
	err = io_send(socket, request, sizeof(*request), NULL, 0);
	/* An answer that came too late for an earlier request is skipped. */
	while (!err) {
		_cleanup_(closep) int fd = -1;
		struct reply reply;

		err = io_receive(socket, &reply, sizeof(reply), &fd, 1);
		if (!err && memcmp(&reply.request, request, sizeof(*request)) == 0)
			return (int)reply.error ?: fd < 0 ? -EMFILE : take_fd(&fd);
	}
	return err;
}
