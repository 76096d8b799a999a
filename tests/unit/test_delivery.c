#include "base/clock.h"
#include "daemon/delivery/pacing.h"
#include "daemon/delivery/refusals.h"
#include "daemon/delivery/series_notes.h"
#include "proto/push/series.h"
#include "tests/support/unit.h"

#define START (1000 * SECOND)

TEST(ranges_agree_with_a_bitmap)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		_cleanup_(vector_freep) struct ranges ranges = {};
		uint64_t bits = 0;

		for (int step = 0; step < 20; step++) {
			uint64_t first = random_below(&seed, 56), length = random_below(&seed, 8);
			struct range range = { first, first + length };
			uint64_t mask = ((1UL << length) - 1) << first;

			assert_int_equal(ranges_overlap(&ranges, range),
					 __builtin_popcountl(bits & mask));
			ranges_add(&ranges, range);
			bits |= mask;
			assert_int_equal(ranges.count, __builtin_popcountl(bits & ~(bits << 1)));
		}
	}
}

static void window_append(struct store *store)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_create();

	profile->types[profile->type_count++] = profile_type(profile, "cpu", "nanoseconds");
	store_append_at(store, profile, START);
}

TEST(windows_that_memory_cannot_hold_are_counted)
{
	_cleanup_(store_destroyp) struct store *store =
		store_create(NULL, (struct retention){ HOUR, 0, KIB });
	_cleanup_(backlog_deinit) struct backlog backlog = { .store = store };
	struct store_report report;

	/* The pusher does not see each of them before it goes. */
	for (int i = 0; i < 100; i++) {
		window_append(store);
		if (i % 30 == 0)
			backlog_refresh(&backlog, HOUR, START);
	}
	backlog_refresh(&backlog, HOUR, START);
	report = store_report(store);
	assert_in_range(report.bytes_in_memory, KIB / 2, KIB);
	assert_int_equal(report.windows_in_memory + report.never_written, 100);
	assert_int_equal(backlog.windows.count, report.windows_in_memory);
	assert_int_equal(backlog.results[WINDOW_EVICTED], report.never_written);
}

TEST(pauses_double_up_to_a_limit_and_differ)
{
	_cleanup_(backlog_deinit) struct backlog backlog = {};
	struct pacing pacing = {};
	uint64_t now = START, again_at, shortest = NEVER, longest = 0;

	for (uint64_t sequence = 1; sequence <= 3; sequence++)
		vector_push(&backlog.windows, (struct pending_window){ .sequence = sequence });
	for (unsigned int i = 0; i < 60; i++, now = again_at) {
		struct pending_window *window =
			pacing_choose(&pacing, &backlog, &(struct traffic){}, now, &again_at);
		uint64_t most = i < 6 ? SECOND / 2 << i : 30 * SECOND;

		assert_ptr_equal(window, &backlog.windows.items[i % 3]);
		pacing_note_failure(&pacing, window,
				    &(struct response){ .outcome = OUTCOME_TRY_AGAIN }, now);
		assert_null(pacing_choose(&pacing, &backlog, &(struct traffic){}, now, &again_at));
		assert_in_range(again_at - now, most / 2, most);
		shortest = i < 6 ? shortest : MIN(shortest, again_at - now);
		longest = MAX(longest, again_at - now);
	}
	assert_true(longest - shortest > 5 * SECOND);
}

TEST(requests_keep_within_the_backends_rate)
{
	struct pacing pacing = {};
	uint64_t now = START;

	for (int i = 0; i < 81; i++) {
		now = MAX(now, pacing_start_time(&pacing, &(struct traffic){}, MIB / 2, now));
		pacing_note_start(&pacing, MIB / 2, now);
	}
	assert_in_range(now - START, 9 * SECOND, 10 * SECOND);
	assert_int_equal(pacing_start_time(&pacing,
					   &(struct traffic){ .requests = 1, .weight = 2 * MIB }, 1,
					   now),
			 NEVER);
}

TEST(parts_are_small_for_one_series_and_for_a_while)
{
	_cleanup_(series_notes_deinit) struct series_notes notes = {};

	series_shrink(&notes, 1, 100 * KIB, START);
	series_shrink(&notes, 1, 200 * KIB, START);
	assert_in_range(series_part_size(&notes, 1, START + MINUTE), 50 * KIB, 99 * KIB);
	assert_int_equal(series_part_size(&notes, 2, START + MINUTE), PART_MAX_SIZE);
	assert_int_equal(series_part_size(&notes, 1, START + HOUR), PART_MAX_SIZE);
	for (uint64_t series = 0; series < 100000; series++)
		series_note_failure(&notes, series, START);
	assert_in_range(notes.by_series.count, 1, 4 * MAX_SERIES);
}

static uint64_t time_to_send(struct pacing pacing, uint64_t start)
{
	uint64_t now = start;

	for (int i = 0; i < 400; i++) {
		now = MAX(now, pacing_start_time(&pacing, &(struct traffic){}, 8 * KIB, now));
		pacing_note_start(&pacing, 8 * KIB, now);
	}
	return now - start;
}

TEST(a_429_lowers_the_rate_for_a_while)
{
	struct pacing pacing = {};
	uint64_t usual = time_to_send(pacing, START);

	for (int i = 0; i < 6; i++)
		pacing_note_failure(&pacing, &(struct pending_window){},
				    &(struct response){ .outcome = OUTCOME_THROTTLED }, START);
	assert_true(time_to_send(pacing, START) > 8 * usual);
	assert_int_equal(time_to_send(pacing, START + MINUTE), usual);
}

/* Sends full parts, or their halves, to a backend with this burst. Returns the last weight. */
static size_t parts_offer(struct series_notes *notes, size_t burst, int count)
{
	size_t weight = 0;

	while (count--) {
		for (weight = PART_MAX_SIZE; weight > series_part_size(notes, 1, START);)
			weight /= 2;
		if (weight > burst)
			series_note_throttling(notes, 1, weight, START);
		else
			series_note_success(notes, 1, weight);
	}
	return weight;
}

TEST(a_429_shrinks_only_parts_that_are_above_the_burst)
{
	_cleanup_(series_notes_deinit) struct series_notes notes = {};

	assert_int_equal(parts_offer(&notes, 0, 7), PART_MAX_SIZE);
	assert_int_equal(parts_offer(&notes, MIB, 1), PART_MAX_SIZE);
	parts_offer(&notes, 0, 100);
	assert_int_equal(parts_offer(&notes, MIB, 2), PART_MAX_SIZE);
	assert_int_equal(parts_offer(&notes, 100 * KIB, 15), PART_MAX_SIZE / 8);
	assert_int_equal(parts_offer(&notes, 0, 20), PART_MAX_SIZE / 8);
}

struct judging {
	struct refusals refusals;
	struct pending_window window;
	struct series_refusals series;
	uint64_t accepted;
};

/* One try at the window, after @others more requests were accepted. */
static enum refusal_verdict try_refuse(struct judging *j, uint64_t others, uint64_t now)
{
	enum refusal_verdict verdict;

	j->accepted += others;
	verdict = refusals_judge(&j->refusals,
				 (struct refusal){ .window = &j->window,
						   .series = &j->series,
						   .accepted = j->accepted },
				 &(struct refusal_evidence){}, now);
	j->window.has_failed = true;
	j->window.accepted_before = j->accepted;
	return verdict;
}

TEST(a_part_is_given_up_only_while_others_get_through)
{
	struct judging j = { .accepted = 100 };
	int tries = 1;

	assert_int_equal(try_refuse(&j, 0, START), REFUSAL_UNPROVEN);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(try_refuse(&j, 0, START + i * MINUTE), REFUSAL_OUTAGE);

	/* Its series gets through in other windows. */
	for (j.series = (struct series_refusals){}; try_refuse(&j, 1, START) != REFUSAL_FINAL;
	     tries++) {
		assert_in_range(tries, 1, 10);
		j.series = (struct series_refusals){};
	}
	assert_true(tries >= 3);
	assert_int_equal(try_refuse(&j, 0, START), REFUSAL_OUTAGE);

	/* A backend that takes what it has refused is not believed for a while. */
	refusals_note_success(&j.refusals, &j.window, 0, START);
	for (int i = 0; i < 50; i++)
		assert_int_equal(try_refuse(&j, 1, START + i * SECOND), REFUSAL_UNPROVEN);
	assert_int_equal(try_refuse(&j, 1, START + HOUR), REFUSAL_FINAL);
	vector_free(&j.window.refused);
}

TEST(each_protocol_knows_its_receipt)
{
	static const struct {
		const char *type, *body;
		const char *protocols; /* that take it */
	} cases[] = {
		{ "", "", "pyroscope ingest otlp pprof" },
		{ "application/proto", "\x10\x01", "pyroscope otlp pprof" },
		{ "application/proto", "OK", "pprof" },
		{ "text/plain", "", "ingest pprof" },
		{ "text/html", "", "pprof" },
		{ "application/json", "{}\n", "parca pprof" },
		{ "application/json", "{\"id\":7,\"error\":null}", "pprof" },
		{ "application/json", "{\"code\":200,\"message\":\"stored\"}", "pprof" },
		{ "application/json", "{\"code\":\"success\",\"message\":\"stored\"}", "pprof" },
		{ "application/json", "{\"code\":13,\"message\":\"no\"}", "" },
		{ "application/json", "{\"code\":\"unavailable\",\"message\":\"no\"}", "" },
		{ "application/json", "{\"status\":\"error\"}", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct reply reply = { .status = 200,
				       .content_type = cases[i].type,
				       .body = cases[i].body,
				       .size = strlen(cases[i].body) };

		for (const struct protocol *protocol = protocols; protocol->name; protocol++)
			assert_int_equal(protocol->is_receipt(&reply),
					 strstr(cases[i].protocols, protocol->name) != NULL);
	}
}

RUN_TESTS(T(ranges_agree_with_a_bitmap), T(windows_that_memory_cannot_hold_are_counted),
	  T(pauses_double_up_to_a_limit_and_differ), T(requests_keep_within_the_backends_rate),
	  T(parts_are_small_for_one_series_and_for_a_while), T(a_429_lowers_the_rate_for_a_while),
	  T(a_429_shrinks_only_parts_that_are_above_the_burst),
	  T(a_part_is_given_up_only_while_others_get_through), T(each_protocol_knows_its_receipt))
