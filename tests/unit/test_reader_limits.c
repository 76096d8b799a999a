#include "base/backoff.h"
#include "symbolize/sandbox/reader_budget.h"
#include "tests/support/unit.h"

#define BUDGET_INIT ((struct reader_budget){ .lock = PTHREAD_MUTEX_INITIALIZER })

TEST(readers_that_never_rest_get_their_burst_and_then_their_share)
{
	struct reader_budget budget = BUDGET_INIT;
	uint64_t used = 0,
		 allowed = READER_BURST + reader_budget_earned(HOUR, sysconf(_SC_NPROCESSORS_ONLN));

	for (uint64_t now = 0; now < HOUR; now += SECOND / 10) {
		if (!reader_budget_allows(&budget, now, 0))
			continue;
		reader_budget_charge(&budget, now, SECOND);
		used += SECOND;
	}
	assert_in_range(used, allowed - 2 * SECOND, allowed + 2 * SECOND);
	assert_int_equal(reader_budget_earned(100 * SECOND, 2), 5 * SECOND);
	assert_int_equal(reader_budget_earned(100 * SECOND, 64), 32 * SECOND);
}

TEST(dwarf_stops_before_names_and_names_before_tables)
{
	struct reader_budget budget = BUDGET_INIT;

	reader_budget_charge(&budget, HOUR, 45 * SECOND);
	assert_false(reader_budget_allows(&budget, HOUR, DWARF_RESERVE));
	assert_true(reader_budget_allows(&budget, HOUR, NAMES_RESERVE));
	reader_budget_charge(&budget, HOUR, 10 * SECOND);
	assert_false(reader_budget_allows(&budget, HOUR, NAMES_RESERVE));
	assert_true(reader_budget_allows(&budget, HOUR, 0));
	assert_true(reader_budget_allows(&budget, HOUR + 10 * MINUTE, DWARF_RESERVE));
}

TEST(the_oldest_reader_finishes_and_later_ones_give_way)
{
	struct reader_budget budget = BUDGET_INIT;
	struct memory_claim tiny = {}, first = {}, second = {};

	assert_true(reader_budget_claim(&budget, &first, 600, 1000));
	assert_true(reader_budget_claim(&budget, &second, 300, 1000));
	assert_true(reader_budget_claim(&budget, &first, 800, 1000));
	assert_true(reader_budget_claim(&budget, &tiny, 10, 1000));
	assert_false(reader_budget_claim(&budget, &second, 300, 1000));
	assert_true(reader_budget_claim(&budget, &tiny, 190, 1000));
	assert_true(reader_budget_claim(&budget, &first, 0, 0));
	assert_true(reader_budget_claim(&budget, &second, 800, 1000));
	assert_true(reader_budget_claim(&budget, &tiny, 0, 0));
	assert_true(reader_budget_claim(&budget, &second, 0, 0));
	assert_null(budget.claims);
}

TEST(a_retry_comes_soon_after_trouble_of_any_length)
{
	struct backoff backoff = {};

	for (uint64_t now = 0; now < 24 * HOUR; now = backoff.retry_at) {
		assert_true(backoff_allows(&backoff, now));
		backoff_fail(&backoff, now, SECOND, 10 * MINUTE);
		assert_in_range(backoff.retry_at - now, MIN(now / 8, 10 * MINUTE),
				MIN(now / 2 + SECOND, 10 * MINUTE));
	}
}

RUN_TESTS(T(readers_that_never_rest_get_their_burst_and_then_their_share),
	  T(dwarf_stops_before_names_and_names_before_tables),
	  T(the_oldest_reader_finishes_and_later_ones_give_way),
	  T(a_retry_comes_soon_after_trouble_of_any_length))
