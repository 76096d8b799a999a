#include "daemon/health/liveness.h"
#include "daemon/health/quality.h"
#include "tests/support/unit.h"

#define INTERVAL (15 * SECOND)
#define BIT(cause) (1U << CAUSE_##cause)

struct run {
	struct quality_meter meter;
	struct quality_mark totals;
	uint64_t interval;
};

/* Adds @each once a second, with as many whole stacks as make 100 samples. Returns the causes. */
static unsigned int run_for(struct run *run, int seconds, struct counters each)
{
	struct quality quality = {};

	each.samples = 100;
	each.stops[STOP_WHOLE] = each.samples - each.samples_lost;
	for (int stop = STOP_FIRST_TRUNCATED; stop < STOP_COUNT; stop++)
		each.stops[STOP_WHOLE] -= each.stops[stop];
	while (seconds--) {
		run->totals.time += SECOND;
		counters_add(&run->totals.counters, &each);
		quality = quality_update(&run->meter, &run->totals, run->interval ?: INTERVAL);
	}
	return quality.causes;
}

static const struct counters well = {};

TEST(each_trouble_shows_soon_after_a_good_day_and_then_clears)
{
	static const struct {
		struct counters each;
		unsigned int causes;
	} cases[] = {
		{ { .stops[STOP_BUSY] = 87, .reader_deaths = 1 }, BIT(READERS_KILLED) },
		{ { .stops[STOP_BUSY] = 87, .reader_timeouts = 1 }, BIT(READERS_TIMED_OUT) },
		{ { .stops[STOP_FILE_GONE] = 87, .reader_timeouts = 1 }, BIT(READERS_TIMED_OUT) },
		{ { .stops[STOP_BUSY] = 87 }, BIT(STARVED) },
		{ { .stops[STOP_BUSY] = 87, .slab_failures = 1 }, BIT(MEMORY) },
		{ { .stops[STOP_MEMORY] = 87 }, BIT(MEMORY) },
		{ { .stops[STOP_PROCESS_UNKNOWN] = 87, .process_event_gaps = 1 },
		  BIT(RECORDS_LOST) },
		{ { .samples_lost = 40, .stops[STOP_BUSY] = 47 },
		  BIT(SAMPLES_LOST) | BIT(STARVED) },
	};
	struct run run = {};

	assert_int_equal(run_for(&run, 86400, well), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(run_for(&run, 5, cases[i].each), cases[i].causes);
		assert_int_equal(run_for(&run, 300, cases[i].each), cases[i].causes);
		assert_int_equal(run_for(&run, 36, well), 0);
	}
}

TEST(programs_that_cannot_be_unwound_are_no_trouble)
{
	struct run run = {};

	for (int stop = STOP_FIRST_TRUNCATED; stop < STOP_COUNT; stop++) {
		struct counters each = { .reader_deaths = 1 };

		each.stops[stop] = 100;
		if (stop != STOP_BUSY && stop != STOP_MEMORY)
			assert_int_equal(run_for(&run, 60, each), 0);
	}
}

TEST(a_little_trouble_neither_begins_nor_ends_it)
{
	const struct counters little = { .stops[STOP_BUSY] = 7 };
	struct quality_mark idle = { SECOND, .counters = { .samples = 5, .samples_lost = 5 } };
	struct run run = {}, quiet = {};

	assert_int_equal(run_for(&run, 100, little), 0);
	run_for(&run, 10, (struct counters){ .stops[STOP_BUSY] = 90, .reader_deaths = 1 });
	/* The reader is still the cause, though its retry is further away than what is recent. */
	assert_int_equal(run_for(&run, 100, little), BIT(READERS_KILLED));

	quality_update(&quiet.meter, &quiet.totals, INTERVAL);
	assert_int_equal(quality_update(&quiet.meter, &idle, INTERVAL).causes, 0);
}

TEST(late_names_count_until_the_next_window)
{
	struct run run = { .interval = 5 * MINUTE };

	run_for(&run, 300, well);
	run.totals.addresses += 1000;
	assert_int_equal(run_for(&run, 1, (struct counters){ .names_late = 600 }), BIT(NAMES_LATE));
	assert_int_equal(run_for(&run, 300, well), BIT(NAMES_LATE));
	run.totals.addresses += 1000;
	assert_int_equal(run_for(&run, 300, well), 0);
}

/* The state after a minute without a turn, in which the loop has had @cpu each second. */
static enum loop_state after_a_minute(uint64_t cpu, bool is_runnable)
{
	struct loop_watch watch = {};
	enum loop_state state = LOOP_TURNING;

	for (uint64_t second = 1; second <= 60; second++) {
		state = loop_watch_judge(
			&watch, (struct thread_look){ second * SECOND, second * cpu, is_runnable });
		assert_int_equal(state == LOOP_TURNING, second <= 10);
	}
	return state;
}

TEST(a_starved_loop_is_not_stuck)
{
	assert_int_equal(after_a_minute(10 * MILLISECOND, false), LOOP_STARVED);
	assert_int_equal(after_a_minute(0, true), LOOP_STARVED);
	assert_int_equal(after_a_minute(0, false), LOOP_STUCK);
	assert_int_equal(after_a_minute(SECOND / 2, true), LOOP_STUCK);
}

RUN_TESTS(T(each_trouble_shows_soon_after_a_good_day_and_then_clears),
	  T(programs_that_cannot_be_unwound_are_no_trouble),
	  T(a_little_trouble_neither_begins_nor_ends_it), T(late_names_count_until_the_next_window),
	  T(a_starved_loop_is_not_stuck))
