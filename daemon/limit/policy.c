#include "daemon/limit/policy.h"

#include <string.h>

#include "base/macros.h"

/* These are shares of the allowance. Work that cannot wait may add a little to the ceiling. */
#define CEILING 0.94
#define SUSTAINED 0.85
#define KEPT_FROM_DWARF 0.3
#define KEPT_FROM_ROLLUPS 0.25

/* A burst leaves this pace to the rest of its minute, for what a storm costs at the lowest rate. */
#define KEPT_FOR_ONE_KIND 0.2
#define KEPT_FOR_MORE_KINDS 0.5

/* The rate falls while the debt goes from the first share of debt and headroom to the second. */
#define PRESSURE_BEGINS 0.3
#define PRESSURE_ENDS 0.7

/*
 * Records that take this much of the allowance are a storm. They are then shed first, and the rate
 * falls later. Shedding hides a storm's end, so it is taken to last. Other records are shed last.
 */
#define RECORD_STORM 0.6
#define STORM_MEMORY (90 * SECOND)
#define SHEDDING_BEGINS 0.3
#define LATER_PRESSURE_BEGINS 0.5
#define KEPT_FROM_RECORDS 0.03
#define RECENT_SPAN (5 * SECOND)

static void ledger_add(uint64_t *ledger, uint64_t seconds_passed, uint64_t spent)
{
	size_t size = LEDGER_SECONDS + 1, shift = MIN(seconds_passed, size);

	memmove(ledger + shift, ledger, (size - shift) * sizeof(uint64_t));
	memset(ledger, 0, shift * sizeof(uint64_t));
	ledger[0] += spent;
}

/* Each minute that has begun must stay below the ceiling, with something left for its rest. */
static double headroom_find(const uint64_t *ledger, double allowance, double kept)
{
	double least = allowance, spent = 0;

	for (int age = 0; age <= LEDGER_SECONDS; age++) {
		double rest = kept * (LEDGER_SECONDS - age) / LEDGER_SECONDS;

		spent += (double)ledger[age];
		least = MIN(least, CEILING * allowance - spent - rest);
	}
	return least;
}

/* The highest steady share of one CPU with which no minute that has begun exceeds @target. */
static double pace_find(const struct limit_policy *policy, double target)
{
	double least = target / MINUTE, spent = 0;

	for (int age = 0; age < LEDGER_SECONDS; age++) {
		spent += (double)policy->ledger[age];
		least = MIN(least, (target - spent) / (double)((LEDGER_SECONDS - age) * SECOND));
	}
	return least;
}

static void pressure_judge(const struct limit_policy *policy, double allowance, double headroom,
			   double for_stacks, struct limit_decision *decision)
{
	double share = headroom > 0 ? policy->debt / (policy->debt + headroom) : 1;
	bool is_storm = policy->time < policy->storm_until;
	double begins = is_storm ? LATER_PRESSURE_BEGINS : PRESSURE_BEGINS;

	decision->pressure = MIN(MAX(share - begins, 0) / (PRESSURE_ENDS - begins), 1);
	decision->sheds_records =
		is_storm ? share > SHEDDING_BEGINS : for_stacks < KEPT_FROM_RECORDS * allowance;
}

struct limit_decision limit_policy_step(struct limit_policy *policy,
					const struct limit_input *input)
{
	double allowance = (double)input->allowance, elapsed = (double)(input->now - policy->time);
	double kept = (input->kinds > 1 ? KEPT_FOR_MORE_KINDS : KEPT_FOR_ONE_KIND) * allowance;
	uint64_t seconds_passed = input->now / SECOND - policy->time / SECOND;
	double headroom, for_stacks, pace;
	struct limit_decision decision = {};

	ledger_add(policy->ledger, seconds_passed, input->spent + input->spent_on_loads);
	ledger_add(policy->without_loads, seconds_passed, input->spent);
	policy->time = input->now;
	for (int age = 0; age < LEDGER_SECONDS; age++)
		decision.used += policy->ledger[age];

	headroom = headroom_find(policy->ledger, allowance, kept);
	for_stacks = headroom_find(policy->without_loads, allowance, kept);
	pace = pace_find(policy, SUSTAINED * allowance);
	pace = MAX(pace, kept / MINUTE);
	policy->debt += (double)input->spent - (double)input->spent_once - pace * elapsed;
	/* More than the lowest rate needs would only delay the return to the full one. */
	policy->debt = MIN(policy->debt, MAX(headroom, 0) * PRESSURE_ENDS / (1 - PRESSURE_ENDS));
	policy->debt = MAX(policy->debt, 0);
	policy->on_records *= RECENT_SPAN / (RECENT_SPAN + elapsed);
	policy->on_records += (double)input->spent_on_records;
	if (input->allowance) {
		if (policy->on_records / RECENT_SPAN > RECORD_STORM * allowance / MINUTE)
			policy->storm_until = input->now + STORM_MEMORY;
		pressure_judge(policy, allowance, headroom, for_stacks, &decision);
	}

	decision.credits[USE_READ] = (int64_t)for_stacks;
	/* The rest gives way to sampling's debt. */
	headroom -= policy->debt;
	decision.credits[USE_DWARF] = (int64_t)(headroom - KEPT_FROM_DWARF * allowance);
	decision.credits[USE_ROLLUP] = (int64_t)(headroom - KEPT_FROM_ROLLUPS * allowance);
	return decision;
}
