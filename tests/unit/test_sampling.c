/* The arithmetic that keeps samples out of step with programs, and within a thread's budget. */
#include "base/clock.h"
#include "base/macros.h"
#include "bpf/abi/abi.h"
#include "bpf/abi/throttle.h"
#include "daemon/kernel/detune.h"
#include "tests/support/unit.h"

#define PHASES 8

static void assert_near(uint64_t value, uint64_t wanted, uint64_t error)
{
	assert_in_range(value, wanted - error, wanted + error);
}

/* Each eighth of a job's period must get its share of the ticks, to within a fifth. */
static void assert_even(uint64_t timer, uint64_t job, uint64_t duration)
{
	uint64_t hits[PHASES] = {}, ticks = MAX(duration / timer, 500UL);

	for (uint64_t tick = 0; tick < ticks; tick++)
		hits[tick * timer % job * PHASES / job]++;
	for (size_t phase = 0; phase < PHASES; phase++)
		assert_near(hits[phase] * PHASES, ticks, ticks / 5);
}

TEST(no_frequency_keeps_in_step_with_a_round_period)
{
	static const uint64_t frequencies[] = { 1, 2, 10, 19, 20, 97, 100, 250, 997, 1000, 10000 };

	for (size_t i = 0; i < ARRAY_SIZE(frequencies); i++) {
		for (uint64_t turn = 0; turn < 4; turn++) {
			uint64_t period = SECOND / frequencies[i],
				 timer = detune(period, turn).period;

			assert_int_not_equal(timer, detune(period, turn + 1).period);
			assert_even(timer, period, 30 * SECOND);
			assert_even(timer, SECOND, 30 * SECOND);
			assert_even(timer, 100 * MILLISECOND, 30 * SECOND);
		}
	}
}

TEST(the_ticks_that_stay_add_up_to_the_time)
{
	for (uint64_t frequency = 1; frequency <= 100000; frequency += 1 + frequency / 10) {
		uint64_t period = SECOND / frequency;
		struct tuning tuning = detune(period, frequency);
		double kept = 1 - (double)tuning.surplus / WHOLE_TICK;

		assert_true(tuning.period < period);
		assert_near((uint64_t)(kept * HOUR / (double)tuning.period * (double)period), HOUR,
			    MILLISECOND);
	}
}

/* A thread has a costly stack for 7 ms of each 20, and a cheap one for the rest. */
TEST(a_sample_that_was_held_up_leaves_no_gap)
{
	struct throttle throttle = {};
	int skipped = 0;

	for (int i = 0; i < 10000; i++) {
		bool is_held_up = i % 2000 == 1000;

		if (throttle_weigh(&throttle, MILLISECOND, MILLISECOND, 0))
			throttle_charge(&throttle, is_held_up ? THROTTLE_MAX_COST : 10000);
		else
			skipped++;
	}
	assert_int_equal(skipped, 0);
}

TEST(a_throttle_keeps_to_its_share_and_favours_no_stack)
{
	uint64_t seed = 1, weights[2] = {}, costs = 0, ticks = 2000000;
	struct throttle throttle = {};

	for (uint64_t tick = 0; tick < ticks; tick++) {
		bool is_deep = tick % 20 < 7;
		uint64_t cost = is_deep ? 900000 : 3000;
		uint64_t weight = throttle_weigh(&throttle, MILLISECOND, MILLISECOND,
						 random_below(&seed, 1UL << 32));

		if (!weight)
			continue;
		assert_int_equal(weight % MILLISECOND, 0);
		weights[is_deep] += weight / MILLISECOND;
		costs += cost;
		throttle_charge(&throttle, cost);
	}
	assert_near(weights[0] + weights[1], ticks, 50);
	assert_near(weights[1], ticks / 20 * 7, ticks / 200);
	assert_in_range(costs, ticks * MILLISECOND / 30, ticks * MILLISECOND / 20);
}

TEST(waits_of_any_length_add_up)
{
	uint64_t seed = 2, lengths = 0, weights = 0;
	struct throttle throttle = {};

	for (size_t i = 0; i < 100000; i++) {
		uint64_t length = MILLISECOND + random_below(&seed, i % 50 ? MILLISECOND : SECOND);
		uint64_t weight = throttle_weigh(&throttle, length, MILLISECOND,
						 random_below(&seed, 1UL << 32));

		if (weight)
			throttle_charge(&throttle, MILLISECOND);
		lengths += length;
		weights += weight;
		assert_near(SECOND + weights, SECOND + lengths, 60 * MILLISECOND);
	}
}

RUN_TESTS(T(no_frequency_keeps_in_step_with_a_round_period),
	  T(the_ticks_that_stay_add_up_to_the_time), T(a_sample_that_was_held_up_leaves_no_gap),
	  T(a_throttle_keeps_to_its_share_and_favours_no_stack), T(waits_of_any_length_add_up))
