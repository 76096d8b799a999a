#include "base/clock.h"
#include "daemon/delivery/pacing.h"
#include "daemon/delivery/series_notes.h"
#include "proto/series.h"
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
	store_append(store, profile);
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
			backlog_refresh(&backlog, HOUR);
	}
	backlog_refresh(&backlog, HOUR);
	report = store_report(store);
	assert_in_range(report.bytes_in_memory, KIB / 2, KIB);
	assert_int_equal(report.windows_in_memory + report.never_written, 100);
	assert_int_equal(backlog.windows.count, report.windows_in_memory);
	assert_int_equal(backlog.fates[FATE_EVICTED], report.never_written);
}

TEST(pauses_double_up_to_a_limit_and_differ)
{
	_cleanup_(backlog_deinit) struct backlog backlog = {};
	struct pacing pacing = {};
	uint64_t now = START, again_at, shortest = NEVER, longest = 0;

	for (uint64_t sequence = 1; sequence <= 3; sequence++)
		vector_push(&backlog.windows, (struct owed){ .sequence = sequence });
	for (unsigned int i = 0; i < 60; i++, now = again_at) {
		struct owed *window =
			pacing_choose(&pacing, &backlog, &(struct traffic){}, now, &again_at);
		uint64_t most = i < 6 ? SECOND / 2 << i : 30 * SECOND;

		assert_ptr_equal(window, &backlog.windows.items[i % 3]);
		pacing_note_failure(&pacing, window,
				    &(struct http_result){ .outcome = OUTCOME_TRY_AGAIN }, now);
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

RUN_TESTS(T(ranges_agree_with_a_bitmap), T(windows_that_memory_cannot_hold_are_counted),
	  T(pauses_double_up_to_a_limit_and_differ), T(requests_keep_within_the_backends_rate),
	  T(parts_are_small_for_one_series_and_for_a_while))
