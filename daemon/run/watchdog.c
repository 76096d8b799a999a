#include "daemon/run/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/worker.h"

struct watchdog {
	struct job job;
	const struct notifier *notifier;
	struct monitor *monitor;
	struct worker *worker;
	int stop_fd;
};

static void watchdog_run(struct job *job)
{
	struct watchdog *watchdog = (struct watchdog *)job;
	struct timespec interval = clock_to_timespec(watchdog->notifier->feed_interval);
	struct pollfd stop = { .fd = watchdog->stop_fd, .events = POLLIN };

	do {
		_cleanup_(freep) char *trouble =
			monitor_sampling_trouble(watchdog->monitor, clock_now());

		if (!trouble)
			notifier_send(watchdog->notifier, "WATCHDOG=1");
	} while (ppoll(&stop, 1, &interval, NULL) <= 0);
}

static void watchdog_finish(struct job *job)
{
	closep(&((struct watchdog *)job)->stop_fd);
}

int watchdog_create(const struct notifier *notifier, struct monitor *monitor, struct watchdog **ret)
{
	_cleanup_(freep) struct watchdog *watchdog = NULL;
	int err;

	if (!notifier->feed_interval)
		return 0;
	watchdog = NEW(struct watchdog);
	*watchdog = (struct watchdog){ .job = { NULL, watchdog_run, watchdog_finish },
				       .notifier = notifier,
				       .monitor = monitor,
				       .stop_fd = eventfd(0, EFD_CLOEXEC) };
	if (watchdog->stop_fd < 0)
		return -errno;
	err = worker_create("lsprofd-watch", 1, -1, &watchdog->worker);
	if (err) {
		close(watchdog->stop_fd);
		return err;
	}
	worker_submit(watchdog->worker, &watchdog->job);
	*ret = TAKE_PTR(watchdog);
	return 0;
}

void watchdog_destroy(struct watchdog *watchdog)
{
	if (!watchdog)
		return;
	eventfd_write(watchdog->stop_fd, 1);
	worker_destroy(watchdog->worker);
	free(watchdog);
}
