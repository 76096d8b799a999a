#include "daemon/kinds/heap/probe_guard.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

/* A cleaning briefly locks the mappings of every process that has the allocator's file. */
#define CLEANING_PAUSE (100 * MILLISECOND)

struct probe_guard {
	struct probe_set *sets;
	size_t count;
	const struct sampler_maps *maps;
	struct ring_buffer *alarms;
	int notify_fd;
	int wake_fd;
	pthread_t thread;
	bool has_thread;
	uint64_t cleans_at; /* the earliest time of the next cleaning */
};

DEFINE_CLEANUP(struct probe_guard, probe_guard_destroy)

#define attached_foreach(set, guard)                                                           \
	for (struct probe_set * (set) = (guard)->sets; (set) < (guard)->sets + (guard)->count; \
	     (set)++)                                                                          \
		if ((set)->handles.count)

static int alarm_ignore(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

/* Returns whether any probes are left. */
static bool stopped_detach(struct probe_guard *guard)
{
	bool are_left = false;

	attached_foreach(set, guard) {
		if (!set->shared->stop) {
			are_left = true;
			continue;
		}
		eventfd_write(guard->notify_fd, 1);
		probe_set_detach(set);
	}
	return are_left;
}

/* Returns when to call it again. */
static uint64_t children_clean(struct probe_guard *guard)
{
	bool is_due = clock_now() >= guard->cleans_at;

	attached_foreach(set, guard) {
		if (!set->shared->has_forked)
			continue;
		if (!is_due)
			return guard->cleans_at;
		set->shared->has_forked = false;
		probe_set_clean_children(set);
		guard->cleans_at = clock_now() + CLEANING_PAUSE;
	}
	return NEVER;
}

static void *guard_run(void *context)
{
	struct probe_guard *guard = context;
	struct pollfd fds[] = { { .fd = guard->maps->probe_alarms, .events = POLLIN },
				{ .fd = guard->wake_fd, .events = POLLIN } };

	pthread_setname_np(pthread_self(), "lsprofd-probes");
	while (stopped_detach(guard)) {
		poll(fds, ARRAY_SIZE(fds), clock_timeout_ms(children_clean(guard)));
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
				       .maps = maps,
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
	for (size_t i = 0; i < guard->count; i++) {
		volatile struct probed_process *shared = guard->sets[i].shared;

		if (!shared || shared->stop)
			continue;
		shared->stopped_at = clock_now() - guard->maps->clock_offset;
		shared->stop = PROBE_STOP_ASKED;
	}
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
