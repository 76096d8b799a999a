#include "daemon/run/compactor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/self.h"
#include "daemon/query/query_process.h"
#include "daemon/query/rollup_process.h"
#include "daemon/store/rollup_plan.h"
#include "symbolize/sandbox/cpu_gate.h"
#include "symbolize/sandbox/reader_budget.h"

#define ROUND_INTERVAL MINUTE

struct compactor {
	struct monitor *monitor;
	pthread_t thread;
	int stop_fd;
	struct reader_budget cpu; /* apart from the readers', so that naming loses nothing */
};

/* Returns 0 once @fd is readable, -ETIMEDOUT, or -ECANCELED if the daemon stops. */
static int compactor_wait(const struct compactor *compactor, int fd, uint64_t duration)
{
	struct pollfd watched[] = { { .fd = compactor->stop_fd, .events = POLLIN },
				    { .fd = fd, .events = POLLIN } };

	if (poll(watched, ARRAY_SIZE(watched), (int)(duration / MILLISECOND)) <= 0)
		return -ETIMEDOUT;
	return watched[0].revents ? -ECANCELED : 0;
}

/* It has a query's memory, so a query of the page can read what it makes. */
static int child_spawn(const struct compactor *compactor, const struct rollup_file *rollup,
		       int output, int exit_pipe, pid_t *ret)
{
	_cleanup_(closep) int folder = store_open_folder(compactor->monitor->store);
	_cleanup_(freep) char *memory =
		xasprintf("%lu", monitor_helper_memory(compactor->monitor) / MAX_QUERY_PROCESSES);
	_cleanup_(freep) char *size = xasprintf("%lu", rollup->size);
	struct window_name name = rollup_file_name(rollup);
	char *const arguments[] = { (char *)ROLLUP_PROCESS_NAME, name.text, memory, size, NULL };
	posix_spawn_file_actions_t actions;
	int err;

	if (folder < 0)
		return -EMFILE;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, folder, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, exit_pipe, STDERR_FILENO);
	err = self_spawn(arguments, &actions, ret);
	posix_spawn_file_actions_destroy(&actions);
	return err;
}

/*
 * Returns 0 once the child has closed @exit_pipe. Its memory counts against the readers' budget,
 * always as the youngest claim, so that it is the one to give way.
 */
static int child_await(struct compactor *compactor, pid_t pid, int exit_pipe)
{
	_cleanup_(closep) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct gated_process gate = { .use = USE_ROLLUP };
	struct memory_claim claim = {};
	char ignored[256];
	int err;

	do {
		err = compactor_wait(compactor, exit_pipe,
				     gate.is_paused ? GATE_POLL_INTERVAL : MEMORY_CHECK_INTERVAL);
		reader_budget_charge(&compactor->cpu, clock_now(),
				     gated_process_charge(&gate, pid));
		if (err == -ETIMEDOUT)
			gated_process_pace(&gate, pidfd);
		reader_budget_claim(&reader_budget, &claim, 0, 0);
		if (err == -ETIMEDOUT &&
		    !reader_budget_claim(&reader_budget, &claim, process_data_size(pid),
					 monitor_helper_memory(compactor->monitor)))
			err = -ENOBUFS;
	} while (err == -ETIMEDOUT || (!err && read(exit_pipe, ignored, sizeof(ignored)) > 0));
	return err;
}

static enum rollup_result child_run(struct compactor *compactor, const struct rollup_file *rollup,
				    int output)
{
	_cleanup_(closep) int exit_pipe = -1;
	int pair[2], status = 0, err;
	pid_t pid = 0;

	if (pipe2(pair, O_CLOEXEC))
		return ROLLUP_POSTPONED;
	exit_pipe = pair[0];
	err = child_spawn(compactor, rollup, output, pair[1], &pid);
	close(pair[1]);
	if (err || pid <= 0)
		return ROLLUP_POSTPONED;
	err = child_await(compactor, pid, exit_pipe);
	if (err)
		kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) != pid)
		return ROLLUP_POSTPONED;
	if (err || (WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL :
					  WEXITSTATUS(status) == ROLLUP_NOT_WRITTEN))
		return ROLLUP_POSTPONED;
	return status ? ROLLUP_REFUSED : ROLLUP_MADE;
}

/* Returns whether to go on with the next. */
static bool rollup_make(struct compactor *compactor, const struct rollup_file *rollup)
{
	struct store *store = compactor->monitor->store;
	_cleanup_(closep) int output = -1;
	enum rollup_result result;

	if (!reader_budget_allows(&compactor->cpu, clock_now(), 0) || !cpu_gate_allows(USE_ROLLUP))
		return false;
	output = store_begin_rollup(store, rollup);
	if (output < 0)
		return output == -ESTALE;
	result = child_run(compactor, rollup, output);
	store_end_rollup(store, rollup, result);
	return result != ROLLUP_POSTPONED;
}

static void missing_list(struct store *store, struct rollup_files *ret)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		_cleanup_(vector_freep) struct window_files windows = {};
		_cleanup_(vector_freep) struct rollup_files known = {};

		store_list_files(store, kind, &windows, &known);
		rollups_plan(&windows, &known, ret);
	}
}

static void *compactor_main(void *context)
{
	struct compactor *compactor = context;

	do {
		_cleanup_(vector_freep) struct rollup_files missing = {};

		missing_list(compactor->monitor->store, &missing);
		vector_foreach(rollup, &missing)
			if (!rollup_make(compactor, rollup))
				break;
	} while (compactor_wait(compactor, -1, ROUND_INTERVAL) != -ECANCELED);
	return NULL;
}

int compactor_create(struct monitor *monitor, struct compactor **ret)
{
	_cleanup_(freep) struct compactor *compactor = NEW(struct compactor);
	int err;

	*compactor = (struct compactor){ .monitor = monitor,
					 .stop_fd = eventfd(0, EFD_CLOEXEC),
					 .cpu.lock = PTHREAD_MUTEX_INITIALIZER };
	if (compactor->stop_fd < 0)
		return -errno;
	err = pthread_create(&compactor->thread, NULL, compactor_main, compactor);
	if (err) {
		close(compactor->stop_fd);
		return -err;
	}
	pthread_setname_np(compactor->thread, "lsprofd-compact");
	*ret = TAKE_PTR(compactor);
	return 0;
}

void compactor_destroy(struct compactor *compactor)
{
	if (!compactor)
		return;
	eventfd_write(compactor->stop_fd, 1);
	pthread_join(compactor->thread, NULL);
	close(compactor->stop_fd);
	free(compactor);
}
