#include "daemon/delivery/pusher.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"

/* Windows expire without any event. */
#define LONGEST_REST (15 * SECOND)

#define FAILURES_AT_STOP 3

/* The thread ends this long before it would be left behind. */
#define STOP_MARGIN (100 * MILLISECOND)

#define ONCE_TIMEOUT (HTTP_TIMEOUT_SECONDS * SECOND)

struct pusher {
	pthread_t thread;
	int wake_fd;
	_Atomic uint64_t deadline;

	pthread_mutex_t lock;
	struct pusher_settings settings; /* its endpoint is taken by the thread */
	bool has_new_settings;
	struct push_report report;

	struct sender sender;
	uint64_t max_age;

	struct log_gate gate;
};

static void settings_take(struct pusher *pusher)
{
	LOCK_SCOPE(&pusher->lock);
	if (!pusher->has_new_settings)
		return;
	sender_redirect(&pusher->sender, pusher->settings.endpoint);
	pusher->settings.endpoint = (struct endpoint){};
	pusher->max_age = pusher->settings.max_age;
	pusher->sender.read_limit = pusher->settings.read_limit;
	pusher->has_new_settings = false;
}

static void report_update(struct pusher *pusher, bool is_resting)
{
	static const char *const causes[WINDOW_RESULTS] = {
		[WINDOW_EXPIRED] =
			"that the backend has not taken within --push-max-age; they stay in history, for lsprofd push",
		[WINDOW_REFUSED] =
			"in part, since the backend refuses those parts and takes others; they stay in history, for lsprofd push",
		[WINDOW_EVICTED] =
			"that left history before they were sent; check the disk, --retention-size and --retention-time",
		[WINDOW_UNREADABLE] = "whose files in history are damaged; check the disk",
	};
	const struct backlog *backlog = &pusher->sender.backlog;

	for (size_t result = 0; result < WINDOW_RESULTS; result++)
		if (causes[result] && !pusher->sender.is_quiet &&
		    backlog->results[result] > pusher->report.results[result] &&
		    log_gate_opens(&pusher->gate, causes[result]))
			log_line("giving up on windows %s", causes[result]);
	LOCK_SCOPE(&pusher->lock);
	pusher->report = pusher->sender.report;
	pusher->report.waiting = is_resting ? 0 : backlog->windows.count;
	memcpy(pusher->report.results, backlog->results, sizeof(backlog->results));
}

/* The range spares the user a guess, which would leave a gap or send windows twice. */
static void expiries_report(struct pusher *pusher)
{
	struct range *expired = &pusher->sender.backlog.expired;

	if (expired->end && !pusher->sender.is_quiet)
		log_line(
			"some windows have expired; to send them, run lsprofd push --since @%lu --until @%lu",
			expired->first / SECOND, (expired->end + SECOND - 1) / SECOND);
	*expired = (struct range){};
}

static bool stop_is_due(const struct pusher *pusher, uint64_t again_at)
{
	const struct sender *sender = &pusher->sender;
	uint64_t end = sender->pacing.stop_at;

	return sender->pacing.stop_at &&
	       (clock_now() >= end ||
		(!sender->traffic.requests &&
		 (again_at >= end || sender->pacing.failures >= FAILURES_AT_STOP)));
}

/* Returns the time of the next turn. */
static uint64_t turn(struct pusher *pusher)
{
	struct sender *sender = &pusher->sender;
	uint64_t again_at = NEVER, timeouts = 0;
	bool is_resting;

	/* What was appended before the stop is in the store by now. */
	if (pusher->deadline != NEVER && !sender->pacing.stop_at) {
		sender->pacing.stop_at = pusher->deadline - STOP_MARGIN;
		pacing_reset_backoff(&sender->pacing, &sender->backlog);
	}
	/* A single profile has time to wait, and no next start. */
	if (sender->pacing.stop_at && !sender->is_quiet)
		timeouts = pacing_timeout(&sender->pacing, clock_now());
	settings_take(pusher);
	sender_finish(sender, timeouts);
	is_resting = !sender->endpoint.parts[ENDPOINT_URL];
	if (!is_resting)
		backlog_refresh(&sender->backlog, pusher->max_age);

	/* Answers are saved before more requests leave: a crash repeats only what was out. */
	backlog_save(&sender->backlog);
	if (is_resting)
		store_protect(sender->backlog.store, UINT64_MAX);
	else if (!sender->pacing.stop_at || sender->pacing.failures < FAILURES_AT_STOP)
		again_at = sender_start(sender);
	backlog_save(&sender->backlog);
	report_update(pusher, is_resting);
	if (!sender->backlog.windows.count && !sender->failing_since)
		expiries_report(pusher);
	return again_at;
}

static void *pusher_main(void *argument)
{
	struct pusher *pusher = argument;

	for (uint64_t again_at; !stop_is_due(pusher, again_at = turn(pusher));) {
		uint64_t rest = pusher->sender.pacing.stop_at ? STOP_MARGIN / 2 : LONGEST_REST;
		eventfd_t count;

		http_wait(pusher->sender.http, pusher->wake_fd, MIN(again_at, clock_now() + rest));
		eventfd_read(pusher->wake_fd, &count);
	}
	expiries_report(pusher);
	/* Abandoning a request waits for its name lookup, which nothing can interrupt. */
	sender_deinit(&pusher->sender);
	return NULL;
}

static void pusher_free(struct pusher *pusher)
{
	endpoint_deinit(&pusher->settings.endpoint);
	closep(&pusher->wake_fd);
	free(pusher);
}

static int window_read(void *store, uint64_t sequence, size_t limit, struct profile **ret)
{
	return store_read(store, sequence, limit, ret);
}

int pusher_create(const struct pusher_settings *settings, struct store *store, struct pusher **ret)
{
	struct pusher *pusher = NEW(struct pusher);
	int err;

	pusher->deadline = NEVER;
	pthread_mutex_init(&pusher->lock, NULL);
	pusher->sender =
		(struct sender){ .is_quiet = settings->is_quiet,
				 .source = { .read = window_read, .context = store },
				 .http = http_create(),
				 .backlog.store = store,
				 .pacing.catch_up_at = clock_now() + settings->catch_up_delay };
	pusher->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = pusher->wake_fd < 0 ? errno : 0;
	pusher_configure(pusher, settings);
	err = err ?: pthread_create(&pusher->thread, NULL, pusher_main, pusher);
	if (err) {
		sender_deinit(&pusher->sender);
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
	struct pusher_settings settings = { *endpoint, HOUR, 0, 4 * profile_memory(profile) + MIB,
					    true };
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
	if (pusher_finish(pusher, clock_now() + ONCE_TIMEOUT, &report))
		store_destroy(store);
	if (report.results[WINDOW_DELIVERED] || report.results[WINDOW_EMPTY])
		return NULL;
	return xasprintf("cannot push to %.*s: %s; %s", endpoint_shown_length(url), url,
			 report.last_failure ? report.reason : "it did not answer in time",
			 outcome_advice(report.last_failure ? report.outcome : OUTCOME_TRY_AGAIN));
}
