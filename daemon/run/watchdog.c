#include "daemon/run/watchdog.h"

#include <semaphore.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/worker.h"

struct watchdog {
	struct job job;
	const struct notifier *notifier;
	struct monitor *monitor;
	struct worker *worker;
	sem_t stop;
};

static void watchdog_run(struct job *job)
{
	struct watchdog *watchdog = (struct watchdog *)job;
	struct timespec next;

	do {
		_cleanup_(freep) char *trouble =
			monitor_sampling_trouble(watchdog->monitor, clock_now());

		if (!trouble)
			notifier_send(watchdog->notifier, "WATCHDOG=1");
		next = clock_to_timespec(clock_now() + watchdog->notifier->feed_interval);
	} while (sem_clockwait(&watchdog->stop, CLOCK_MONOTONIC, &next));
}

static void watchdog_finish(struct job *job)
{
	sem_destroy(&((struct watchdog *)job)->stop);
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
				       .monitor = monitor };
	err = worker_create("lsprofd-watch", 1, -1, &watchdog->worker);
	if (err)
		return err;
	sem_init(&watchdog->stop, 0, 0);
	worker_submit(watchdog->worker, &watchdog->job);
	*ret = TAKE_PTR(watchdog);
	return 0;
}

void watchdog_destroy(struct watchdog *watchdog)
{
	if (!watchdog)
		return;
	sem_post(&watchdog->stop);
	worker_destroy(watchdog->worker);
	free(watchdog);
}
