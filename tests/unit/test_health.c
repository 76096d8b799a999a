#include "daemon/health/monitor.h"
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
	struct quality_mark idle = { .time = SECOND,
				     .counters = { .samples = 5, .samples_lost = 5 } };
	struct run run = {}, quiet = {};

	assert_int_equal(run_for(&run, 100, little), 0);
	run_for(&run, 10, (struct counters){ .stops[STOP_BUSY] = 90, .reader_deaths = 1 });
	/* The reader is still the cause, though its retry is further away than what is recent. */
	assert_int_equal(run_for(&run, 100, little), BIT(READERS_KILLED));

	quality_update(&quiet.meter, &quiet.totals, INTERVAL);
	assert_int_equal(quality_update(&quiet.meter, &idle, INTERVAL).causes, 0);
}

TEST(samples_that_are_overdue_degrade_it_only_while_they_wait)
{
	struct run run = {};

	run_for(&run, 60, well);
	run.totals.overdue = 100;
	assert_int_equal(run_for(&run, 1, well), 0);
	run.totals.overdue = 1000;
	assert_int_equal(run_for(&run, 1, well), BIT(STARVED));
	run.totals.overdue = 0;
	assert_int_equal(run_for(&run, 1, well), 0);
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
		state = loop_watch_judge(&watch,
					 (struct thread_sample){ .time = second * SECOND,
								 .cpu = second * cpu,
								 .is_runnable = is_runnable });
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

/* A daemon on an idle host, whose loop, timers and windows were all on time at @now. */
static struct loop_status idle_at(uint64_t now)
{
	return (struct loop_status){ .turn_began_at = now,
				     .window_at = now,
				     .interval = INTERVAL,
				     .sampler.ticked_at = now };
}

static void assert_trouble(struct loop_status loop, enum loop_state state, uint64_t now,
			   const char *expected)
{
	_cleanup_(freep) char *trouble = status_sampling_trouble(&loop, state, now);

	assert_string_equal(trouble ?: "", expected);
}

TEST(a_long_turn_is_trouble_only_if_the_loop_is_stuck)
{
	assert_trouble(idle_at(HOUR), LOOP_TURNING, HOUR, "");
	assert_trouble(idle_at(HOUR), LOOP_STARVED, 2 * HOUR, "");
	assert_trouble(idle_at(HOUR), LOOP_STUCK, 2 * HOUR, "the event loop is stuck");
}

TEST(timers_may_be_silent_for_ten_seconds)
{
	struct loop_status loop = idle_at(HOUR);

	loop.sampler.ticked_at -= 10 * SECOND;
	assert_trouble(loop, LOOP_TURNING, HOUR, "");
	loop.sampler.ticked_at--;
	assert_trouble(loop, LOOP_TURNING, HOUR, "no CPU's timer fires");
}

TEST(losing_every_sample_is_trouble_only_while_it_lasts)
{
	struct loop_status loop = idle_at(HOUR);

	loop.lost_at = HOUR;
	assert_trouble(loop, LOOP_TURNING, HOUR, "");
	loop.losing_since = HOUR - 10 * SECOND;
	assert_trouble(loop, LOOP_TURNING, HOUR, "");
	loop.losing_since--;
	assert_trouble(loop, LOOP_TURNING, HOUR, "every sample is lost");
	assert_trouble(loop, LOOP_TURNING, HOUR + 10 * SECOND, "");
}

TEST(a_window_may_take_two_intervals_and_three_minutes)
{
	struct loop_status loop = idle_at(HOUR);

	loop.window_at -= 2 * INTERVAL + 3 * MINUTE;
	assert_trouble(loop, LOOP_TURNING, HOUR, "");
	loop.window_at--;
	assert_trouble(loop, LOOP_TURNING, HOUR, "no window gets finished");
}

RUN_TESTS(T(each_trouble_shows_soon_after_a_good_day_and_then_clears),
	  T(programs_that_cannot_be_unwound_are_no_trouble),
	  T(a_little_trouble_neither_begins_nor_ends_it), T(late_names_count_until_the_next_window),
	  T(samples_that_are_overdue_degrade_it_only_while_they_wait),
	  T(a_starved_loop_is_not_stuck), T(a_long_turn_is_trouble_only_if_the_loop_is_stuck),
	  T(timers_may_be_silent_for_ten_seconds),
	  T(losing_every_sample_is_trouble_only_while_it_lasts),
	  T(a_window_may_take_two_intervals_and_three_minutes))
