#include "daemon/delivery/pusher.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"
#include "daemon/delivery/delivery.h"
#include "daemon/delivery/http.h"

/* Windows expire without any event, so the thread wakes at least this often. */
#define LONGEST_WAIT (15 * SECOND)

/* The thread ends this long before pusher_finish() would stop waiting for it. */
#define STOP_MARGIN (100 * MILLISECOND)

struct pusher {
	pthread_t thread;
	int wake_fd;
	_Atomic uint64_t deadline;

	pthread_mutex_t lock;
	struct pusher_settings settings; /* its endpoint is taken by the thread */
	bool has_new_settings;
	struct push_report report;

	struct delivery delivery; /* only the thread uses it */
};

static void settings_take(struct pusher *pusher)
{
	struct delivery *delivery = &pusher->delivery;

	LOCK_SCOPE(&pusher->lock);
	if (!pusher->has_new_settings)
		return;
	sender_set_endpoint(&delivery->sender, pusher->settings.endpoint, clock_now());
	pusher->settings.endpoint = (struct endpoint){};
	delivery->max_age = pusher->settings.max_age;
	delivery->sender.read_limit = pusher->settings.read_limit;
	pusher->has_new_settings = false;
}

static void report_publish(struct pusher *pusher)
{
	LOCK_SCOPE(&pusher->lock);
	pusher->report = delivery_report(&pusher->delivery);
}

static void *pusher_main(void *argument)
{
	struct pusher *pusher = argument;
	struct delivery *delivery = &pusher->delivery;

	for (;;) {
		/* Read before the turn, which then sees each window appended before the stop. */
		uint64_t deadline = pusher->deadline, next_turn;
		uint64_t longest_wait = deadline == NEVER ? LONGEST_WAIT : STOP_MARGIN / 2;
		eventfd_t count;

		if (deadline != NEVER)
			delivery_begin_stop(delivery, deadline - STOP_MARGIN);
		settings_take(pusher);
		next_turn = delivery_turn(delivery, clock_now(), clock_read(CLOCK_BOOTTIME));
		report_publish(pusher);
		if (delivery_has_stopped(delivery, next_turn, clock_now()))
			break;
		http_wait(delivery->sender.transport, pusher->wake_fd,
			  MIN(next_turn, clock_now() + longest_wait));
		eventfd_read(pusher->wake_fd, &count);
	}
	/* Abandoning a request waits for its name lookup, which nothing can interrupt. */
	delivery_deinit(delivery);
	return NULL;
}

static void pusher_free(struct pusher *pusher)
{
	endpoint_deinit(&pusher->settings.endpoint);
	closep(&pusher->wake_fd);
	free(pusher);
}

int pusher_create(const struct pusher_settings *settings, struct store *store, struct pusher **ret)
{
	struct pusher *pusher = NEW(struct pusher);
	int err;

	pusher->deadline = NEVER;
	pthread_mutex_init(&pusher->lock, NULL);
	delivery_init(&pusher->delivery, store, http_create());
	pusher->delivery.sender.is_quiet = settings->is_quiet;
	pusher->delivery.sender.pacing.catch_up_at = clock_now() + settings->catch_up_delay;
	pusher->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = pusher->wake_fd < 0 ? errno : 0;
	pusher_configure(pusher, settings);
	err = err ?: pthread_create(&pusher->thread, NULL, pusher_main, pusher);
	if (err) {
		delivery_deinit(&pusher->delivery);
		pusher_free(pusher);
		return -err;
	}
	pthread_setname_np(pusher->thread, "lsprofd-push");
	*ret = pusher;
	return 0;
}

void pusher_configure(struct pusher *pusher, const struct pusher_settings *settings)
{
	LOCK_SCOPE(&pusher->lock);
	endpoint_deinit(&pusher->settings.endpoint);
	pusher->settings = *settings;
	pusher->settings.endpoint = endpoint_copy(&settings->endpoint);
	pusher->has_new_settings = true;
	pusher_wake(pusher);
}

void pusher_wake(struct pusher *pusher)
{
	eventfd_write(pusher->wake_fd, 1);
}

struct push_report pusher_report(struct pusher *pusher)
{
	LOCK_SCOPE(&pusher->lock);
	return pusher->report;
}

/* gcc's ThreadSanitizer knows only the join that goes by the wall clock, which may step. */
static bool thread_join(pthread_t thread, uint64_t deadline)
{
#ifdef __SANITIZE_THREAD__
	struct timespec until =
		clock_to_timespec(clock_read(CLOCK_REALTIME) + deadline - clock_now());

	return pthread_timedjoin_np(thread, NULL, &until) == 0;
#else
	struct timespec until = clock_to_timespec(deadline);

	return pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) == 0;
#endif
}

bool pusher_finish(struct pusher *pusher, uint64_t deadline, struct push_report *ret)
{
	bool has_ended;

	pusher->deadline = deadline;
	pusher_wake(pusher);
	has_ended = thread_join(pusher->thread, deadline);
	*ret = pusher_report(pusher);
	if (has_ended)
		pusher_free(pusher);
	return has_ended;
}

uint64_t push_report_given_up(const struct push_report *report)
{
	uint64_t sum = 0;

	for (size_t result = WINDOW_FIRST_LOSS; result < WINDOW_RESULTS; result++)
		sum += report->results[result];
	return sum;
}

char *push_once(const struct endpoint *endpoint, const struct profile *profile)
{
	struct pusher_settings settings = { .endpoint = *endpoint,
					    .max_age = HOUR,
					    .read_limit = 4 * profile_memory(profile) + MIB,
					    .is_quiet = true };
	struct store *store = store_create(NULL, (struct retention){ .age = HOUR });
	const char *url = endpoint->parts[ENDPOINT_URL];
	struct push_report report = {};
	struct pusher *pusher = NULL;
	int err;

	store_append(store, profile);
	err = pusher_create(&settings, store, &pusher);
	if (!pusher) {
		store_destroy(store);
		return xasprintf("cannot start a thread: %s; raise the limit on processes",
				 error_text(err));
	}
	if (pusher_finish(pusher, clock_now() + endpoint_timeout(endpoint), &report))
		store_destroy(store);
	if (report.results[WINDOW_DELIVERED] || report.results[WINDOW_EMPTY])
		return NULL;
	return xasprintf("cannot push to %.*s: %s; %s", endpoint_shown_length(url), url,
			 report.last_failure ? report.reason : "it did not answer in time",
			 outcome_advice(report.last_failure ? report.outcome : OUTCOME_TRY_AGAIN));
}
