/* The daemon's delivery against backends that fail in each way, on a fake clock and transport. */
#include "base/clock.h"
#include "daemon/delivery/delivery.h"
#include "proto/formats/read.h"
#include "tests/support/unit.h"

#define START (1000 * HOUR)
#define INTERVAL (15 * SECOND)
#define MAX_AGE (55 * MINUTE)
#define MAX_WINDOWS 512
#define MAX_SERVICES_HERE 24

/* Answers that are no HTTP status. */
#define NO_CONNECTION (-7)
#define SILENCE (-28)
#define SILENCE_TIMEOUT (15 * SECOND)

/* One request, as the backend saw it. Services are named a, b and so on. */
struct post {
	void *tag;
	size_t window;
	char service;
	size_t stacks;
	uint64_t sent, due;
	long status;
	bool is_in_flight;
};

struct world {
	struct transport transport;
	struct store *store;
	struct delivery delivery;
	uint64_t now, seed;

	/* The host. It closes no windows while @interval is 0. */
	uint64_t interval, window_due;
	size_t services, stacks, windows;
	uint64_t closed_at[MAX_WINDOWS];

	/* The backend answers with @status where @picks is NULL or true, and else with 200. */
	long status;
	bool (*picks)(const struct world *world, const struct post *post);
	const char *text;
	uint64_t latency, retry_after;
	VECTOR(struct post) posts;
	int64_t stored[MAX_WINDOWS][MAX_SERVICES_HERE];
};

static void backend_post(struct transport *transport, const struct endpoint *endpoint,
			 const struct credentials *credentials, struct message *message, void *tag)
{
	struct world *world = (struct world *)transport;
	_cleanup_(profile_destroyp) struct profile *part = NULL;
	struct post post = { .tag = tag, .sent = world->now, .is_in_flight = true };

	(void)endpoint;
	(void)credentials;
	assert_int_equal(pprof_read(&message->body, GIB, &part), 0);
	vector_free(&message->body);
	post.window = part->time / HOUR;
	post.service = strstr(buffer_string(&message->query), "&name=")[strlen("&name=")];
	post.stacks = profile_sample_count(part);
	post.status = !world->picks || world->picks(world, &post) ? world->status : 200;
	/* Latencies differ, so responses overtake each other. */
	post.due = world->now + (post.status == SILENCE ?
					 SILENCE_TIMEOUT :
					 world->latency + random_below(&world->seed, MILLISECOND));
	for (uint32_t i = 0; post.status == 200 && i < post.stacks; i++)
		world->stored[post.window][post.service - 'a'] += profile_sample(part, i).values[0];
	vector_push(&world->posts, post);
}

static bool backend_take_response(struct transport *transport, uint64_t cutoff,
				  struct response *ret)
{
	struct world *world = (struct world *)transport;

	vector_foreach(post, &world->posts) {
		long code = post->due <= world->now ? post->status : SILENCE;

		if (!post->is_in_flight || (post->due > world->now && post->sent >= cutoff))
			continue;
		post->is_in_flight = false;
		*ret = (struct response){ .tag = post->tag,
					  .outcome = code < 0 ?
							     OUTCOME_TRY_AGAIN :
							     outcome_of_answer(code, world->text),
					  .code = code,
					  .retry_after = code == 200 ? 0 : world->retry_after };
		if (ret->outcome != OUTCOME_ACCEPTED)
			snprintf(ret->reason, sizeof(ret->reason), "fake answer %ld", code);
		return true;
	}
	return false;
}

static void backend_ignore(struct transport *transport)
{
	(void)transport;
}

static void world_reload(struct world *world)
{
	struct endpoint endpoint = { .parts[ENDPOINT_URL] = "http://backend.invalid",
				     .protocol = protocol_by_name("ingest") };

	sender_set_endpoint(&world->delivery.sender, endpoint_copy(&endpoint), world->now);
}

static void world_destroy(struct world *world)
{
	delivery_deinit(&world->delivery);
	store_destroy(world->store);
	vector_free(&world->posts);
	free(world);
}
DEFINE_CLEANUP(struct world, world_destroy)

static struct world *world_create(long status)
{
	struct world *world = NEW(struct world);

	world->transport = (struct transport){ .post = backend_post,
					       .take_response = backend_take_response,
					       .reconnect = backend_ignore,
					       .destroy = backend_ignore };
	world->store = store_create(NULL, (struct retention){ .age = 24 * HOUR, .memory = GIB });
	world->now = world->window_due = START;
	world->interval = INTERVAL;
	world->services = 2;
	world->stacks = 1;
	world->status = status;
	world->text = "";
	world->latency = 20 * MILLISECOND;
	delivery_init(&world->delivery, world->store, &world->transport);
	world->delivery.max_age = MAX_AGE;
	world->delivery.sender.read_limit = GIB;
	world_reload(world);
	return world;
}

#define WORLD(status) _cleanup_(world_destroyp) struct world *world = world_create(status)

/* A window's number is its hour. The stacks of each service weigh 1, 2, 3 and so on. */
static void window_close(struct world *world)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_create();

	assert_in_range(world->windows, 0, MAX_WINDOWS - 1);
	profile->types[profile->type_count++] = profile_type(profile, "cpu", "nanoseconds");
	profile->time = world->windows * HOUR;
	profile->duration = INTERVAL;
	for (size_t i = 0; i < world->services * world->stacks; i++) {
		char service[] = { (char)('a' + i / world->stacks), 0 }, function[32];
		struct profile_label label = { .key = profile_add_string(profile, SERVICE_KEY),
					       .text = profile_add_string(profile, service) };
		int64_t weight = (int64_t)(1 + i % world->stacks);
		uint32_t location;

		snprintf(function, sizeof(function), "function%zu", i);
		location = profile_add_location(
			profile,
			(struct profile_location){ .mapping = PROFILE_NONE,
						   .lines = profile_add_name(profile, function) });
		profile_add_sample(profile, profile_add_labels(profile, &label, 1), &location, 1,
				   &weight);
	}
	world->closed_at[world->windows++] = world->now;
	store_append_at(world->store, profile, world->now);
}

/* Does what the daemon's threads would in @duration, or until a stop has ended. */
static void run(struct world *world, uint64_t duration)
{
	uint64_t end = world->now + duration;

	while (world->now < end) {
		uint64_t next;

		if (world->interval && world->now >= world->window_due) {
			window_close(world);
			world->window_due = world->now + world->interval;
		}
		next = delivery_turn(&world->delivery, world->now, world->now);
		if (delivery_has_stopped(&world->delivery, next, world->now))
			return;
		if (world->delivery.sender.pacing.stop_at)
			next = MIN(next, world->now + 50 * MILLISECOND);
		vector_foreach(post, &world->posts)
			next = post->is_in_flight ? MIN(next, post->due) : next;
		next = MIN(MIN(next, end), world->interval ? world->window_due : NEVER);
		world->now = MAX(next, world->now + 1);
	}
}

static struct push_report report(const struct world *world)
{
	return delivery_report(&world->delivery);
}

/* How many times the backend has all that a window holds of a service. */
static int64_t copies(const struct world *world, size_t window, char service)
{
	int64_t whole = (int64_t)(world->stacks * (world->stacks + 1) / 2);

	assert_int_equal(world->stored[window][service - 'a'] % whole, 0);
	return world->stored[window][service - 'a'] / whole;
}

/* Mends the backend. Then every window from @first on must be there exactly once. */
static void assert_recovers(struct world *world, size_t first)
{
	world->status = 200;
	world->interval = 0;
	run(world, 6 * MINUTE);
	assert_true(world->windows > first);
	for (size_t window = 0; window < world->windows; window++)
		for (size_t i = 0; i < world->services; i++)
			assert_int_equal(copies(world, window, (char)('a' + i)), window >= first);
	assert_int_equal(report(world).waiting, 0);
	assert_int_equal(report(world).results[WINDOW_DELIVERED], world->windows - first);
}

static bool is_service_b(const struct world *world, const struct post *post)
{
	(void)world;
	return post->service == 'b';
}

TEST(an_outage_of_any_kind_backs_off_and_loses_nothing)
{
	static const long statuses[] = { NO_CONNECTION, 307, 400, 401, 413, 415, 429, 503 };

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		WORLD(statuses[i]);
		size_t early;

		run(world, 4 * SECOND);
		/* The pauses are 0.25 to 0.5 s, and double. Only the first try has two requests. */
		assert_in_range(world->posts.count, 2 + 3, 2 + 4);
		run(world, MINUTE);
		early = world->posts.count;
		run(world, 5 * MINUTE);
		for (const struct post *post = world->posts.items + early;
		     post <= vector_last(&world->posts); post++)
			assert_in_range(post->sent - post[-1].due, 15 * SECOND, 30 * SECOND + 9);
		assert_in_range(world->posts.count - early, 9, 20);
		assert_recovers(world, 0);
	}
}

TEST(retry_after_is_obeyed)
{
	static const long statuses[] = { 429, 503, 400 };

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		WORLD(statuses[i]);

		/* It is longer than any backoff, and fresh windows come meanwhile. */
		world->retry_after = 2 * MINUTE;
		run(world, SECOND);
		world->status = 200;
		run(world, 2 * MINUTE - SECOND);
		assert_int_equal(world->posts.count, 2);
		run(world, 31 * SECOND);
		assert_true(world->posts.count > 2);
		assert_recovers(world, 0);
	}
}

TEST(a_reload_ends_the_backoff)
{
	WORLD(503);

	world->retry_after = 5 * MINUTE;
	run(world, MINUTE);
	world->status = 200;
	world_reload(world);
	run(world, 2 * SECOND);
	assert_int_equal(report(world).waiting, 0);
	assert_recovers(world, 0);
}

TEST(windows_expire_at_the_maximum_age_and_stay_in_history)
{
	_cleanup_(vector_freep) struct stored_windows left = {};
	WORLD(503);

	world->interval = 10 * MINUTE;
	run(world, MAX_AGE);
	run(world, 1);
	assert_int_equal(report(world).results[WINDOW_EXPIRED], 0);
	run(world, 1);
	assert_int_equal(report(world).results[WINDOW_EXPIRED], 1);
	run(world, 21 * MINUTE);
	assert_recovers(world, 3);
	assert_int_equal(report(world).results[WINDOW_EXPIRED], 3);
	store_list(world->store, 0, &left);
	assert_int_equal(left.count, world->windows);
}

TEST(windows_that_retention_drops_unsent_are_counted)
{
	WORLD(503);

	store_set_retention(world->store, (struct retention){ .age = 10 * MINUTE, .memory = GIB });
	world->interval = 4 * MINUTE;
	run(world, 21 * MINUTE);
	/* Of those at 0, 4, ... and 20 minutes, the last three are within retention. */
	assert_recovers(world, 3);
	assert_int_equal(report(world).results[WINDOW_EVICTED], 3);
}

TEST(catching_up_is_paced_and_fresh_windows_go_first)
{
	WORLD(503);
	uint64_t last_old = 0;
	size_t old, first_post;

	world->interval = SECOND;
	run(world, 30 * SECOND + SECOND / 2);
	old = world->windows;
	first_post = world->posts.count;
	world->status = 200;
	world_reload(world);
	run(world, 10 * SECOND);
	for (const struct post *post = world->posts.items + first_post;
	     post <= vector_last(&world->posts); post++) {
		if (post->window >= old) {
			assert_in_range(post->sent - world->closed_at[post->window], 0,
					50 * MILLISECOND);
		} else if (post->service == 'a' && post->window < old - 1) {
			assert_true(post->sent - last_old > 200 * MILLISECOND);
			last_old = post->sent;
		}
	}
	assert_true(last_old > world->closed_at[old + 5]);
	assert_int_equal(report(world).waiting, 0);
	assert_recovers(world, 0);
}

/* Old windows get four tries a second, so at the second interval a retry of each never ends. */
TEST(a_series_that_is_refused_costs_only_itself)
{
	static const long statuses[] = { 400, 413, 415 };
	static const uint64_t intervals[] = { INTERVAL, SECOND / 5 };

	for (size_t i = 0; i < ARRAY_SIZE(statuses) * ARRAY_SIZE(intervals); i++) {
		WORLD(statuses[i / 2]);
		size_t windows, posts;

		world->picks = is_service_b;
		world->interval = intervals[i % 2];
		run(world, 80 * world->interval);
		windows = world->windows;
		posts = world->posts.count;
		run(world, 40 * world->interval);
		/* Once the series is known to be refused, each of its parts is tried only once. */
		assert_int_equal(world->posts.count - posts, 2 * 40);
		assert_int_equal(report(world).results[WINDOW_REFUSED], world->windows);
		assert_int_equal(world->windows, windows + 40);
		for (size_t window = 0; window < world->windows; window++)
			assert_int_equal(copies(world, window, 'a'), 1);
	}
}

static bool is_not_service_d(const struct world *world, const struct post *post)
{
	(void)world;
	return post->service != 'd';
}

TEST(series_that_always_fail_starve_no_other)
{
	static const long statuses[] = { 429, 500 };

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		WORLD(statuses[i]);

		world->services = 4;
		world->picks = is_not_service_d;
		run(world, 20 * INTERVAL);
		for (size_t window = 0; window < 16; window++)
			assert_int_equal(copies(world, window, 'd'), 1);
		assert_recovers(world, 0);
	}
}

static bool is_first_window(const struct world *world, const struct post *post)
{
	(void)world;
	return !post->window;
}

TEST(a_window_that_always_fails_holds_up_no_other)
{
	WORLD(500);

	world->picks = is_first_window;
	run(world, 20 * INTERVAL);
	assert_int_equal(report(world).waiting, 1);
	vector_foreach(post, &world->posts)
		if (post->window > 1)
			assert_in_range(post->sent - world->closed_at[post->window], 0, SECOND);
	assert_recovers(world, 0);
}

static bool is_first_post(const struct world *world, const struct post *post)
{
	(void)post;
	return !world->posts.count;
}

TEST(a_request_that_stalls_holds_up_no_other_window)
{
	WORLD(SILENCE);

	world->picks = is_first_post;
	world->interval = SECOND;
	run(world, SILENCE_TIMEOUT);
	assert_int_equal(report(world).results[WINDOW_DELIVERED], world->windows - 1);
	assert_recovers(world, 0);
}

static bool reaches_the_bad_server(const struct world *world, const struct post *post)
{
	(void)post;
	return "-xx-x-"[world->posts.count % 6] == 'x';
}

TEST(a_gateway_with_one_bad_server_of_two_loses_nothing)
{
	WORLD(400);

	world->picks = reaches_the_bad_server;
	run(world, 20 * INTERVAL);
	assert_true(report(world).requests[OUTCOME_REFUSED] > 20);
	assert_recovers(world, 0);
}

TEST(a_slow_backend_keeps_up_with_many_services)
{
	WORLD(200);

	world->services = MAX_SERVICES_HERE;
	world->latency = 5 * SECOND;
	for (int i = 0; i < 5; i++) {
		run(world, INTERVAL);
		assert_int_equal(report(world).waiting, 0);
	}
	assert_recovers(world, 0);
}

static bool has_over_60_stacks(const struct world *world, const struct post *post)
{
	(void)world;
	return post->stacks > 60;
}

TEST(a_window_over_the_backends_limit_is_split)
{
	for (int i = 0; i < 2; i++) {
		WORLD(i ? 400 : 413);
		uint64_t too_large;

		world->text = i ? "exceeds the samples count limit" : "";
		world->picks = has_over_60_stacks;
		world->stacks = 400;
		run(world, INTERVAL);
		assert_int_equal(report(world).waiting, 0);
		too_large = report(world).requests[OUTCOME_TOO_LARGE];
		assert_true(too_large > 0);
		/* Later windows start with the size that fits. */
		run(world, 2 * INTERVAL);
		assert_int_equal(report(world).requests[OUTCOME_TOO_LARGE], too_large);
		assert_recovers(world, 0);
	}
}

TEST(a_429_splits_nothing)
{
	WORLD(429);

	world->services = 1;
	world->stacks = 2500;
	run(world, 4 * SECOND);
	assert_recovers(world, 0);
	assert_true(world->posts.count > 3);
	vector_foreach(post, &world->posts)
		assert_int_equal(post->stacks, 2500);
}

/* Returns how long the stop took. */
static uint64_t stop(struct world *world, uint64_t allowed)
{
	uint64_t began = world->now;

	world->interval = 0;
	window_close(world);
	delivery_begin_stop(&world->delivery, began + allowed);
	run(world, HOUR);
	return world->now - began;
}

TEST(a_stop_sends_the_newest_first_and_cuts_off_no_request)
{
	static const uint64_t latencies[] = { SECOND / 2, SECOND };

	for (size_t i = 0; i < ARRAY_SIZE(latencies); i++) {
		WORLD(503);

		run(world, 50 * INTERVAL);
		world->status = 200;
		world->latency = latencies[i];
		world_reload(world);
		run(world, 3 * latencies[i] / 2);
		assert_in_range(stop(world, 4 * SECOND), 2 * SECOND, 4 * SECOND);
		assert_int_equal(copies(world, world->windows - 1, 'a'), 1);
		assert_in_range(report(world).waiting, 1, world->windows - 10);
		vector_foreach(post, &world->posts)
			assert_true(!post->is_in_flight && post->due <= world->now);
	}
}

TEST(a_stop_does_not_wait_for_a_dead_backend)
{
	WORLD(NO_CONNECTION);

	run(world, MINUTE);
	assert_in_range(stop(world, 4 * SECOND), 0, SECOND);
	assert_int_equal(report(world).waiting, world->windows);
}

TEST(a_stop_sends_a_stalled_request_again)
{
	WORLD(SILENCE);

	run(world, 5 * SECOND);
	world->status = 200;
	assert_in_range(stop(world, 4 * SECOND), 0, SECOND);
	assert_recovers(world, 0);
}

RUN_TESTS(T(an_outage_of_any_kind_backs_off_and_loses_nothing), T(retry_after_is_obeyed),
	  T(a_reload_ends_the_backoff), T(windows_expire_at_the_maximum_age_and_stay_in_history),
	  T(windows_that_retention_drops_unsent_are_counted),
	  T(catching_up_is_paced_and_fresh_windows_go_first),
	  T(a_series_that_is_refused_costs_only_itself), T(series_that_always_fail_starve_no_other),
	  T(a_window_that_always_fails_holds_up_no_other),
	  T(a_request_that_stalls_holds_up_no_other_window),
	  T(a_gateway_with_one_bad_server_of_two_loses_nothing),
	  T(a_slow_backend_keeps_up_with_many_services),
	  T(a_window_over_the_backends_limit_is_split), T(a_429_splits_nothing),
	  T(a_stop_sends_the_newest_first_and_cuts_off_no_request),
	  T(a_stop_does_not_wait_for_a_dead_backend), T(a_stop_sends_a_stalled_request_again))
