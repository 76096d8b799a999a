/* The policy against a model of a host, in steps of a tenth of a second. */
#include "daemon/limit/policy.h"
#include "tests/support/unit.h"

#define STEP (100 * MILLISECOND)
#define STEPS_PER_MINUTE (MINUTE / STEP)
#define ALLOWANCE (1200 * MILLISECOND)
#define HALVINGS 9
#define WINDOW (15 * SECOND)

/* Costs are multiples of the allowance. */
struct model {
	double fixed;	 /* whatever the rate */
	double sampling; /* at the full rate; a third of it falls due when a window closes */
	double records;	 /* unless they are shed */
	uint64_t dwarf;	 /* CPU time that is still to be spent */
	uint64_t loads;	 /* likewise */
	bool has_wall;

	struct limit_policy policy;
	struct limit_decision decision;
	uint64_t now, naming, minute, steps[STEPS_PER_MINUTE];
	uint64_t worst_minute, lowered_for;
	double samples; /* in seconds at the full rate */
};

static void model_step(struct model *model)
{
	const int64_t *credits = model->decision.credits;
	double rate = 1, step_allowance = (double)ALLOWANCE * STEP / MINUTE;
	struct limit_input input = { .now = model->now += STEP,
				     .allowance = ALLOWANCE,
				     .kinds = 1 + model->has_wall };
	uint64_t *slot = &model->steps[model->now / STEP % STEPS_PER_MINUTE];

	for (int i = 0; i < model->decision.pressure * HALVINGS; i++)
		rate /= 2;
	input.spent = (uint64_t)((model->fixed + model->sampling * rate * 2 / 3) * step_allowance);
	if (!model->decision.sheds_records)
		input.spent_on_records = (uint64_t)(model->records * step_allowance);
	input.spent += input.spent_on_records;
	model->naming += (uint64_t)(model->sampling * rate / 3 * step_allowance);
	if (model->now % WINDOW < 5 * SECOND) {
		uint64_t named = MIN(model->naming, (uint64_t)MAX(credits[USE_READ], 0));

		input.spent += named;
		model->naming -= named;
	}
	input.spent_once = MIN(MIN(model->dwarf, STEP), (uint64_t)MAX(credits[USE_DWARF], 0));
	model->dwarf -= input.spent_once;
	input.spent += input.spent_once;

	input.spent_on_loads = MIN(model->loads, STEP);
	model->loads -= input.spent_on_loads;

	model->minute += input.spent + input.spent_on_loads - *slot;
	*slot = input.spent + input.spent_on_loads;
	model->worst_minute = MAX(model->worst_minute, model->minute);
	model->lowered_for += rate < 1 ? STEP : 0;
	model->samples += rate * STEP / SECOND;
	model->decision = limit_policy_step(&model->policy, &input);
}

static void model_run(struct model *model, uint64_t duration)
{
	for (uint64_t end = model->now + duration; model->now < end;)
		model_step(model);
}

TEST(a_cost_below_the_limit_keeps_the_full_rate)
{
	struct model model = { .fixed = 0.1, .sampling = 0.5 };

	model_run(&model, 10 * MINUTE);
	assert_int_equal(model.lowered_for, 0);
	assert_in_range(model.decision.used, ALLOWANCE * 0.55, ALLOWANCE * 0.65);
}

TEST(dwarf_waits_and_lowers_no_rate)
{
	struct model model = { .fixed = 0.03, .sampling = 0.1, .dwarf = 3 * SECOND };

	model_run(&model, 10 * MINUTE);
	assert_int_equal(model.lowered_for, 0);
	assert_int_equal(model.dwarf, 0);
	assert_in_range(model.worst_minute, ALLOWANCE / 3, ALLOWANCE);
}

TEST(any_storm_keeps_to_the_limit_and_uses_most_of_it)
{
	for (unsigned int times = 1; times <= 64; times *= 2) {
		struct model model = { .fixed = 0.15, .sampling = 0.05, .dwarf = MINUTE };

		model_run(&model, 90 * SECOND);
		model.sampling = times;
		model_run(&model, 5 * MINUTE);
		model.samples = 0;
		model_run(&model, 5 * MINUTE);
		assert_in_range(model.worst_minute, 0, ALLOWANCE);
		assert_true(model.samples * model.sampling > 0.4 * 5 * 60);

		model.sampling = 0.05;
		model_run(&model, 30 * SECOND);
		model.lowered_for = 0;
		model_run(&model, MINUTE);
		assert_int_equal(model.lowered_for, 0);
	}
}

TEST(a_burst_leaves_room_for_what_a_second_kind_costs_at_the_lowest_rate)
{
	struct model model = { .fixed = 0.5, .naming = MINUTE, .has_wall = true };

	model_run(&model, 5 * MINUTE);
	assert_in_range(model.worst_minute, ALLOWANCE / 4 * 3, ALLOWANCE);
}

TEST(a_storm_of_records_is_shed_and_the_rate_stays)
{
	for (unsigned int times = 1; times <= 16; times *= 2) {
		struct model model = { .fixed = 0.05, .sampling = 0.15, .records = times };

		model_run(&model, 10 * MINUTE);
		assert_in_range(model.worst_minute, ALLOWANCE / 2, ALLOWANCE);
		assert_in_range((uint64_t)model.samples, 9 * 60, 10 * 60);
	}
}

TEST(loads_that_change_at_random_keep_to_the_limit)
{
	uint64_t seed = 25;
	struct model model = {};

	for (int i = 0; i < 2000; i++) {
		model.fixed = (double)(random_below(&seed, 16)) / 100;
		model.sampling = (double)(1 << random_below(&seed, 10)) / 32;
		model.records = random_below(&seed, 4) ? 0 : (double)random_below(&seed, 40) / 8;
		model.dwarf += random_below(&seed, 8) ? 0 : SECOND;
		model_run(&model, (1 + random_below(&seed, 60)) * SECOND);
	}
	assert_in_range(model.worst_minute, ALLOWANCE / 4 * 3, ALLOWANCE);
}

TEST(a_storm_leaves_room_for_the_languages_that_begin_it)
{
	struct model model = { .fixed = 0.15 };

	for (int i = 0; i < 3; i++) {
		model.sampling = 0.05;
		model_run(&model, 3 * MINUTE);
		model.sampling = 8;
		model.loads = ALLOWANCE / 4;
		model_run(&model, 3 * MINUTE);
	}
	assert_in_range(model.worst_minute, ALLOWANCE / 4 * 3, ALLOWANCE);
}

TEST(many_languages_lower_the_rate_for_a_minute_and_leave_stacks_whole)
{
	struct model model = { .fixed = 0.05, .sampling = 0.1, .loads = 2 * ALLOWANCE };

	model_run(&model, 5 * SECOND);
	assert_in_range(model.decision.used, 2 * ALLOWANCE, 2.1 * ALLOWANCE);
	assert_in_range(model.decision.credits[USE_READ], ALLOWANCE / 2, ALLOWANCE);
	assert_true(model.decision.credits[USE_DWARF] < 0 && !model.decision.sheds_records);
	model_run(&model, 3 * MINUTE);
	assert_in_range(model.lowered_for, 55 * SECOND, 65 * SECOND);
}

TEST(without_a_limit_it_only_counts)
{
	struct limit_policy policy = {};
	struct limit_decision decision =
		limit_policy_step(&policy, &(struct limit_input){ .now = HOUR, .spent = MINUTE });

	assert_true(decision.pressure == 0);
	assert_int_equal(decision.used, MINUTE);
	decision = limit_policy_step(&policy, &(struct limit_input){ .now = HOUR + MINUTE });
	assert_int_equal(decision.used, 0);
}

RUN_TESTS(T(a_cost_below_the_limit_keeps_the_full_rate), T(dwarf_waits_and_lowers_no_rate),
	  T(any_storm_keeps_to_the_limit_and_uses_most_of_it),
	  T(a_burst_leaves_room_for_what_a_second_kind_costs_at_the_lowest_rate),
	  T(a_storm_of_records_is_shed_and_the_rate_stays),
	  T(loads_that_change_at_random_keep_to_the_limit),
	  T(a_storm_leaves_room_for_the_languages_that_begin_it),
	  T(many_languages_lower_the_rate_for_a_minute_and_leave_stacks_whole),
	  T(without_a_limit_it_only_counts))
