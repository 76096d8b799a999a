#include "daemon/delivery/pusher.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/delivery/http.h"
#include "daemon/log.h"
#include "proto/pyroscope.h"

#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

/* Requests of up to 1 MiB this far apart stay within Pyroscope's default 4 MiB a second. */
#define BACKLOG_PACE (250 * MILLISECOND)

/* When the time to stop has come, a request that has been out this long makes way. */
#define STALL_AT_STOP SECOND

#define ATTEMPTS_AT_STOP 3

struct request {
	struct buffer body;
	uint64_t created;
};

struct profile_vector {
	VECTOR_FIELDS(struct profile *);
};

struct pusher {
	struct pusher_settings settings;
	pthread_t thread;

	/* These are shared, under the lock. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct profile_vector submitted;
	struct pusher_report report; /* as if the thread ended now */
	_Atomic uint64_t deadline;

	struct http *http;
	VECTOR(struct request) queue;
	size_t queue_size;
	size_t dropped;
	uint64_t newest;
	uint64_t next_attempt;
	uint64_t request_started;
	bool is_stopping;
	unsigned int failures; /* in a row */
	bool is_dropping;
	char reason[sizeof(((struct pusher_report *)0)->reason)];
};

static bool should_abort(void *context)
{
	const struct pusher *pusher = context;
	uint64_t now = clock_now(), deadline = pusher->deadline;

	return now > deadline || (deadline != NEVER && !pusher->is_stopping &&
				  now - pusher->request_started > STALL_AT_STOP);
}

static struct request queue_remove(struct pusher *pusher, size_t index)
{
	struct request *items = pusher->queue.items, request = items[index];

	memmove(items + index, items + index + 1,
		(--pusher->queue.count - index) * sizeof(request));
	pusher->queue_size -= request.body.capacity;
	return request;
}

static void queue_add(struct pusher *pusher, struct request request)
{
	pusher->queue_size += request.body.capacity;
	vector_push(&pusher->queue, request);
}

static int age_compare(const void *a, const void *b)
{
	return COMPARE(((const struct request *)a)->created, ((const struct request *)b)->created);
}

/* The newest window stays, whatever its size. */
static void queue_trim(struct pusher *pusher)
{
	while (pusher->queue.count) {
		const struct request *oldest = pusher->queue.items;

		vector_foreach(request, &pusher->queue)
			if (age_compare(request, oldest) < 0)
				oldest = request;
		if (clock_now() - oldest->created <= pusher->settings.max_age &&
		    (pusher->queue_size <= pusher->settings.queue_limit ||
		     oldest->created == pusher->newest))
			return;
		free(queue_remove(pusher, oldest - pusher->queue.items).body.items);
		pusher->dropped++;
		if (!pusher->is_dropping)
			log_line("dropping the oldest profiles, which %s has not taken in time",
				 pusher->settings.url);
		pusher->is_dropping = true;
	}
}

static void profiles_encode(struct pusher *pusher, struct profile_vector *profiles)
{
	vector_foreach(profile, profiles) {
		_cleanup_(vector_freep) struct body_vector bodies = {};

		pyroscope_encode(*profile, &pusher->settings.plan, &bodies);
		pusher->newest = clock_now();
		vector_foreach(body, &bodies)
			queue_add(pusher, (struct request){ *body, pusher->newest });
		profile_destroy(*profile);
	}
	vector_free(profiles);
}

static void outcome_log(struct pusher *pusher, const struct http_result *result)
{
	static const char *const sequels[] = {
		[HTTP_TRY_AGAIN] = "profiles are kept and sent again",
		[HTTP_MISDIRECTED] = "check the URL; profiles are kept and sent again",
		[HTTP_REFUSED] = "that part of the profile is dropped",
	};

	if (result->outcome == HTTP_ACCEPTED) {
		if (pusher->failures && !pusher->settings.is_quiet)
			log_line("pushing to %s works again", pusher->settings.url);
		pusher->is_dropping = false;
		return;
	}
	/* The status tells reasons apart; the text after it may differ every time. */
	if (!pusher->settings.is_quiet &&
	    (strncmp(pusher->reason, result->reason, strlen("HTTP 000")) != 0 ||
	     (!pusher->failures && result->outcome != HTTP_REFUSED)))
		log_line("cannot push to %s: %s; %s", pusher->settings.url, result->reason,
			 sequels[result->outcome]);
	memcpy(pusher->reason, result->reason, sizeof(pusher->reason));
}

/* Hosts that lost their backend together must not all come back at the same moment. */
static uint64_t pause_after_failure(const struct pusher *pusher)
{
	uint64_t now = clock_now();
	uint64_t pause = MIN(FIRST_PAUSE << MIN(pusher->failures - 1, 8), LONGEST_PAUSE);

	return pusher->is_stopping ? FIRST_PAUSE / 2 :
				     pause / 2 + hash_bytes(&now, sizeof(now)) % (pause / 2);
}

static void attempt(struct pusher *pusher)
{
	struct request request =
		queue_remove(pusher, pusher->is_stopping ? pusher->queue.count - 1 : 0);
	struct http_result result;

	pusher->request_started = clock_now();
	result = http_post(pusher->http, &request.body);
	outcome_log(pusher, &result);
	if (result.outcome == HTTP_ACCEPTED || result.outcome == HTTP_REFUSED) {
		pusher->dropped += result.outcome == HTTP_REFUSED;
		pusher->failures = 0;
		pusher->next_attempt =
			pusher->request_started + (pusher->is_stopping ? 0 : BACKLOG_PACE);
		vector_free(&request.body);
		return;
	}
	/* It goes to the back, since the fault may be its own. */
	queue_add(pusher, request);
	pusher->failures++;
	pusher->next_attempt = clock_now() + pause_after_failure(pusher);
}

static void report_update(struct pusher *pusher)
{
	pthread_mutex_lock(&pusher->lock);
	pusher->report.undelivered = pusher->queue.count + pusher->dropped;
	memcpy(pusher->report.reason, pusher->reason, sizeof(pusher->reason));
	pthread_mutex_unlock(&pusher->lock);
}

/* Returns once there are profiles, it is time for an attempt, or the pusher is told to stop. */
static struct profile_vector work_wait(struct pusher *pusher)
{
	struct profile_vector profiles;

	pthread_mutex_lock(&pusher->lock);
	while (!pusher->submitted.count && pusher->is_stopping == (pusher->deadline != NEVER) &&
	       !(pusher->queue.count && clock_now() >= pusher->next_attempt)) {
		struct timespec until = clock_to_timespec(
			pusher->queue.count ? pusher->next_attempt : clock_now() + MINUTE);

		pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC, &until);
	}
	profiles = pusher->submitted;
	pusher->submitted = (struct profile_vector){};
	if (!pusher->is_stopping && pusher->deadline != NEVER) {
		pusher->is_stopping = true;
		vector_sort(&pusher->queue, age_compare);
		pusher->next_attempt = pusher->failures = 0;
	}
	pthread_mutex_unlock(&pusher->lock);
	return profiles;
}

static void *pusher_main(void *argument)
{
	struct pusher *pusher = argument;

	do {
		struct profile_vector profiles = work_wait(pusher);

		profiles_encode(pusher, &profiles);
		queue_trim(pusher);
		report_update(pusher);
		if (pusher->queue.count && clock_now() >= pusher->next_attempt)
			attempt(pusher);
		report_update(pusher);
	} while (!pusher->is_stopping ||
		 (pusher->queue.count && pusher->failures < ATTEMPTS_AT_STOP &&
		  pusher->next_attempt < pusher->deadline && clock_now() < pusher->deadline));
	return NULL;
}

static void pusher_free(struct pusher *pusher)
{
	vector_foreach(request, &pusher->queue)
		vector_free(&request->body);
	vector_free(&pusher->queue);
	http_destroy(pusher->http);
	free(pusher);
}

int pusher_create(const struct pusher_settings *settings, struct pusher **ret)
{
	struct pusher *pusher = NEW(struct pusher);
	int err;

	pusher->settings = *settings;
	pusher->deadline = NEVER;
	pthread_mutex_init(&pusher->lock, NULL);
	pthread_cond_init(&pusher->changed, NULL);
	pusher->http = http_create(settings->url, PYROSCOPE_ROUTE, PYROSCOPE_CONTENT_TYPE,
				   should_abort, pusher);
	err = pthread_create(&pusher->thread, NULL, pusher_main, pusher);
	if (err) {
		pusher_free(pusher);
		return -err;
	}
	pthread_setname_np(pusher->thread, "lsprofd-push");
	*ret = pusher;
	return 0;
}

void pusher_submit(struct pusher *pusher, struct profile *profile)
{
	pthread_mutex_lock(&pusher->lock);
	vector_push(&pusher->submitted, profile);
	pthread_mutex_unlock(&pusher->lock);
	pthread_cond_signal(&pusher->changed);
}

struct pusher_report pusher_finish(struct pusher *pusher, uint64_t deadline)
{
	struct timespec until = clock_to_timespec(deadline);
	struct pusher_report report;
	bool has_ended;

	pthread_mutex_lock(&pusher->lock);
	pusher->deadline = deadline;
	pthread_mutex_unlock(&pusher->lock);
	pthread_cond_signal(&pusher->changed);

	/* Nothing can interrupt a name lookup, so a thread that is in one is left behind. */
	has_ended = pthread_clockjoin_np(pusher->thread, NULL, CLOCK_MONOTONIC, &until) == 0;
	pthread_mutex_lock(&pusher->lock);
	report = pusher->report;
	report.undelivered += pusher->submitted.count;
	pthread_mutex_unlock(&pusher->lock);
	if (has_ended)
		pusher_free(pusher);
	else
		snprintf(report.reason, sizeof(report.reason), "it did not answer in time");
	return report;
}
