#include "daemon/kinds/heap/probe_guard.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

struct probe_guard {
	struct probe_set *sets;
	size_t count;
	int alarm_fd;
	struct ring_buffer *alarms;
	int notify_fd;
	int wake_fd;
	pthread_t thread;
	bool has_thread;
};

DEFINE_CLEANUP(struct probe_guard, probe_guard_destroy)

static int alarm_ignore(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

static void set_stop(const struct probe_set *set, enum probe_stop stop)
{
	if (!set->shared || set->shared->stop)
		return;
	set->shared->stopped_at = clock_now() - set->maps->clock_offset;
	set->shared->stop = stop;
}

/* Returns whether the set still has its probes. */
static bool set_check(const struct probe_guard *guard, struct probe_set *set)
{
	if (!set->handles.count)
		return false;
	if (set->has_links && set->shared->has_forked && probe_set_replace_links(set))
		set_stop(set, PROBE_STOP_FORK);
	if (!set->shared->stop)
		return true;
	eventfd_write(guard->notify_fd, 1);
	probe_set_detach(set);
	return false;
}

static bool sets_check(const struct probe_guard *guard)
{
	bool are_left = false;

	for (size_t i = 0; i < guard->count; i++)
		are_left |= set_check(guard, &guard->sets[i]);
	return are_left;
}

static void *guard_run(void *context)
{
	struct probe_guard *guard = context;
	struct pollfd fds[] = { { .fd = guard->alarm_fd, .events = POLLIN },
				{ .fd = guard->wake_fd, .events = POLLIN } };

	pthread_setname_np(pthread_self(), "lsprofd-probes");
	while (sets_check(guard)) {
		poll(fds, ARRAY_SIZE(fds), -1);
		ring_buffer__consume(guard->alarms);
	}
	return NULL;
}

int probe_guard_create(struct probe_set *sets, size_t count, const struct sampler_maps *maps,
		       int notify_fd, struct probe_guard **ret)
{
	_cleanup_(probe_guard_destroyp) struct probe_guard *guard = NEW(struct probe_guard);
	int err;

	*guard = (struct probe_guard){ .sets = sets,
				       .count = count,
				       .alarm_fd = maps->probe_alarms,
				       .notify_fd = notify_fd,
				       .wake_fd = eventfd(0, EFD_CLOEXEC) };
	if (guard->wake_fd < 0)
		return -errno;
	guard->alarms = ring_buffer__new(maps->probe_alarms, alarm_ignore, NULL, NULL);
	if (!guard->alarms)
		return -errno;
	err = -pthread_create(&guard->thread, NULL, guard_run, guard);
	guard->has_thread = !err;
	if (!err)
		*ret = TAKE_PTR(guard);
	return err;
}

void probe_guard_stop(struct probe_guard *guard)
{
	for (size_t i = 0; i < guard->count; i++)
		set_stop(&guard->sets[i], PROBE_STOP_ASKED);
	eventfd_write(guard->wake_fd, 1);
}

void probe_guard_destroy(struct probe_guard *guard)
{
	if (!guard)
		return;
	if (guard->has_thread) {
		probe_guard_stop(guard);
		pthread_join(guard->thread, NULL);
	}
	ring_buffer__free(guard->alarms);
	closep(&guard->wake_fd);
	free(guard);
}
