#include "symbolize/sandbox/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "symbolize/sandbox/sandbox.h"

#define CHECK_INTERVAL MEMORY_CHECK_INTERVAL
#define FORK_TIMEOUT (2 * SECOND)

/* A task stays in state R while it is queued, and while its cgroup is throttled. */
static bool is_runnable(pid_t pid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%d/stat", pid);
	_cleanup_(vector_freep) struct buffer text = {};
	const char *name_end;

	io_read_file(path, 4 * KIB, &text);
	name_end = strrchr(buffer_string(&text), ')');
	return name_end && strncmp(name_end, ") R", 3) == 0;
}

static void cpu_time_charge(struct child *child)
{
	reader_budget_charge(&reader_budget, clock_now(),
			     gated_process_charge(&child->gate, child->pid));
}

static bool may_pause(const struct child *child)
{
	return !child->must_not_pause || !*child->must_not_pause;
}

static int limits_check(struct child *child, uint64_t now)
{
	/* A long pause between checks is the daemon's delay, and is not charged to the child. */
	uint64_t elapsed = MIN(now - child->checked_at, 2 * CHECK_INTERVAL);

	child->checked_at = now;
	if (!child->gate.is_paused && !is_runnable(child->pid ?: child->helper->pid)) {
		if (child->timeout <= elapsed)
			return -ETIMEDOUT;
		child->timeout -= elapsed;
	}
	if (child->role == HELPER_OPENER || !child->pid)
		return 0;
	cpu_time_charge(child);
	if (child->gate.cpu_time > SANDBOX_SECONDS * SECOND)
		return -ETIME;
	gated_process_pace(&child->gate, child->pidfd);
	if (child->gate.is_paused && !may_pause(child))
		return -ECANCELED;
	return reader_budget_claim(&reader_budget, &child->memory, process_data_size(child->pid),
				   child->helper->memory_limit) ?
		       0 :
		       -ENOBUFS;
}

static int socket_wait(struct child *child, short events, const _Atomic uint64_t *deadline)
{
	struct pollfd wait = { .fd = child->socket, .events = events };

	child->checked_at = MAX(child->checked_at, clock_now() - CHECK_INTERVAL / 2);
	for (int err = 0;; err = limits_check(child, clock_now())) {
		uint64_t interval = child->gate.is_paused ? GATE_POLL_INTERVAL : CHECK_INTERVAL;

		if (clock_now() > *deadline)
			return -ECANCELED;
		/* An answer may have come just before a failed check. */
		if (poll(&wait, 1, err ? 0 : clock_timeout_ms(child->checked_at + interval)) > 0)
			return 0;
		if (err)
			return err;
	}
}

int child_wait(struct child *child, const _Atomic uint64_t *deadline)
{
	return socket_wait(child, POLLIN, deadline);
}

static int gate_await(const struct child *child)
{
	while (clock_now() <= child->helper->deadline) {
		if (child->role == HELPER_OPENER || cpu_gate_allows(child->gate.use))
			return 0;
		if (!may_pause(child))
			break;
		poll(NULL, 0, GATE_POLL_INTERVAL / MILLISECOND);
	}
	return -ECANCELED;
}

int child_start(struct child *child, struct helper *helper, enum helper_role role, const int *files,
		size_t count)
{
	int32_t pid = 0;
	int err;

	*child = (struct child){ .helper = helper,
				 .role = role,
				 .pidfd = -1,
				 .timeout = FORK_TIMEOUT,
				 .gate.use = child->gate.use,
				 .must_not_pause = child->must_not_pause };
	child->socket = gate_await(child) ?: helper_spawn(helper, role, files, count);
	child->checked_at = clock_now();
	err = MIN(child->socket, 0) ?: child_wait(child, &helper->deadline);
	/* The helper itself is stuck or stopped. That must not be taken for a hung file system. */
	if (err == -ETIMEDOUT) {
		helper_restart(helper);
		return -EPIPE;
	}
	err = err ?: io_receive(child->socket, &pid, sizeof(pid), &child->pidfd, 1);
	child->pid = MAX(pid, 0);
	return err ?: pid > 0 ? 0 : -EAGAIN;
}

void child_park(struct child *child)
{
	if (child->role != HELPER_OPENER && child->pid)
		cpu_time_charge(child);
	reader_budget_claim(&reader_budget, &child->memory, 0, 0);
}

int child_resume(struct child *child, struct child parked)
{
	parked.gate.use = child->gate.use;
	parked.must_not_pause = child->must_not_pause;
	*child = parked;
	return gate_await(child);
}

void child_stop(struct child *child)
{
	if (!child->helper)
		return;
	child_park(child);
	syscall(SYS_pidfd_send_signal, child->pidfd, SIGKILL, NULL, 0);
	closep(&child->pidfd);
	closep(&child->socket);
	child->helper = NULL;
}

int child_read(struct child *child, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		int err = child_wait(child, &child->helper->deadline);
		ssize_t count;

		if (err)
			return err;
		count = read(child->socket, (char *)data + done, size - done);
		if (count <= 0)
			return -EPIPE;
		done += count;
	}
	return 0;
}

int child_write(struct child *child, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = send(child->socket, (const char *)data + done, size - done,
				     MSG_DONTWAIT | MSG_NOSIGNAL);
		int err = 0;

		if (count >= 0)
			done += count;
		else
			err = errno == EAGAIN ?
				      socket_wait(child, POLLOUT, &child->helper->deadline) :
				      -EPIPE;
		if (err)
			return err;
	}
	return 0;
}
