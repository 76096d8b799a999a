#include "base/clock.h"
#include "daemon/common/budget.h"
#include "daemon/config/times.h"
#include "daemon/config/values.h"
#include "daemon/delivery/endpoint.h"
#include "daemon/delivery/outcome.h"
#include "daemon/kernel/kernel_version.h"
#include "tests/support/unit.h"

#define REFUSED UINT64_MAX

static uint64_t parsed(bool (*parse)(const char *, uint64_t *), const char *text)
{
	uint64_t value = REFUSED;
	bool is_taken = parse(text, &value);

	assert_int_equal(is_taken, value != REFUSED);
	return value;
}

TEST(times_and_sizes_are_parsed_whole_or_refused)
{
	static const char *const wrong[] = { "",
					     "-1",
					     "1x",
					     "s",
					     "1.",
					     ".5",
					     "1 s",
					     "1e3",
					     "99999999999999999999",
					     "9999999999999999d",
					     "9999999999999999G" };

	assert_int_equal(parsed(value_to_duration, "10"), 10 * SECOND);
	assert_int_equal(parsed(value_to_duration, "500ms"), SECOND / 2);
	assert_int_equal(parsed(value_to_duration, "0.25"), SECOND / 4);
	assert_int_equal(parsed(value_to_duration, "1m30s"), 90 * SECOND);
	assert_int_equal(parsed(value_to_duration, "7d"), MINUTE * 7 * 24 * 60);
	assert_int_equal(parsed(value_to_size, "128M"), 128 * MIB);
	assert_int_equal(parsed(value_to_size, "1.5GiB"), 1536 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		assert_int_equal(parsed(value_to_duration, wrong[i]), REFUSED);
		assert_int_equal(parsed(value_to_size, wrong[i]), REFUSED);
	}
}

/* In seconds since 1970, in central Europe. */
static uint64_t moment(const char *text, uint64_t now, uint64_t after)
{
	uint64_t time;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	return time_parse(text, now * SECOND, after * SECOND, &time) ? time / SECOND : REFUSED;
}

TEST(a_time_of_day_is_the_last_one_or_the_first_after_the_start)
{
	/* 2024-03-31 03:10 CEST, ten minutes after the clocks went forward. */
	const uint64_t now = 1711847400, hour = 3600;
	static const char *const wrong[] = {
		"",	 "13pm",      "1 2h",	    "yesterdays", "today 25:00", "24:00",
		"03:60", "03:00 PST", "+10m",	    "2024-02-30", "2024-13-01",	 "@",
		"@-1",	 "--10m",     "9999-01-01", "1969-01-01"
	};

	assert_int_equal(moment("now", now, 0), now);
	assert_int_equal(moment("03:00", now, 0), now - 600);
	assert_int_equal(moment("1:50:30", now, 0), now - 1200 + 30);
	assert_int_equal(moment("03:11", now, 0), now + 60 - 23 * hour);
	assert_int_equal(moment("23:10", now, 0), now - 3 * hour);
	assert_int_equal(moment("00:10", now, now - 3 * hour), now - 2 * hour);
	assert_int_equal(moment("01:00Z", now, 0), now - 600);
	assert_int_equal(moment("20:00 -0500", now, 0), now - 600);
	assert_int_equal(moment("2024-03-31", now, 0), now - 2 * hour - 600);
	assert_int_equal(moment("2024-03-31T03:10:00+02:00", 1, 0), now);
	assert_int_equal(moment("3am", now, 0), now - 600);
	assert_int_equal(moment("11:10 PM", now, 0), now - 3 * hour);
	assert_int_equal(moment("today", now, 0), now - 2 * hour - 600);
	assert_int_equal(moment("yesterday", now, 0), now - 26 * hour - 600);
	assert_int_equal(moment("yesterday 11pm", now, 0), now - 3 * hour - 600);
	assert_int_equal(moment("1 hour 10 minutes ago", now, 0), now - hour - 600);
	assert_int_equal(moment("1h30m", now, 0), now - hour - 1800);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(moment(wrong[i], now, 0), REFUSED);
}

static bool deadlocks(const char *release, const char *version, const char *signature)
{
	return kernel_can_deadlock(kernel_version_parse(release, version, signature));
}

TEST(hazardous_kernels_are_known_by_their_true_version)
{
	static const char *const unsafe[] = { "5.19.0", "6.0.19", "6.1.35", "6.2.16-x", "6.3.9" };
	static const char *const safe[] = { "5.10.0", "5.18.19", "6.1.36",
					    "6.3.10", "6.4",	 "7.3.0-rc1" };

	for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
		assert_true(deadlocks(unsafe[i], "#1 SMP", ""));
	for (size_t i = 0; i < ARRAY_SIZE(safe); i++)
		assert_false(deadlocks(safe[i], "#1 SMP", ""));
	assert_true(deadlocks("6.1.0-9-amd64",
			      "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", ""));
	assert_false(deadlocks("6.1.0-10-amd64",
			       "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2 (2023-07-27)", ""));
	assert_false(
		deadlocks("6.1.0-1020-oem", "#20-Ubuntu SMP", "Ubuntu 6.1.0-1020.20-oem 6.1.38\n"));
	assert_true(kernel_is_too_old(kernel_version_parse("5.4.0-150-generic", "", "")));
	assert_false(kernel_is_too_old(kernel_version_parse("5.10.0", "", "")));
}

TEST(urls_are_checked)
{
	static const char *const wrong[] = { "localhost:4040",
					     "ftp://host",
					     "http://",
					     "http:///path",
					     "http://a b",
					     "http://host:99999",
					     "http://user:secret@host",
					     "http://host/?x=1" };

	assert_null(endpoint_check_url("http://localhost:4040", false));
	assert_null(endpoint_check_url("https://[::1]/prefix/", false));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_non_null(endpoint_check_url(wrong[i], false));
}

TEST(statuses_have_their_retry_class)
{
	static const struct {
		long status;
		const char *text;
		enum outcome outcome;
	} cases[] = {
		{ 200, "", OUTCOME_ACCEPTED },
		{ 302, "", OUTCOME_MISDIRECTED },
		{ 400, "is outside of ingestion window", OUTCOME_REFUSED },
		{ 400, "exceeds the samples count limit", OUTCOME_TOO_LARGE },
		{ 400, "payload size exceeds limit of 10 kB", OUTCOME_TOO_LARGE },
		{ 400, "Client sent an HTTP request to an HTTPS server.", OUTCOME_MISDIRECTED },
		{ 400, "<html>The SSL certificate error", OUTCOME_MISDIRECTED },
		{ 400, "invalid name of the service certificate-signer", OUTCOME_REFUSED },
		{ 400, "labels '{service_name=\"size exceeded}' too large\"}' has 31",
		  OUTCOME_REFUSED },
		{ 400, "labels '{a=\"b\"}' exceeds the size limit", OUTCOME_TOO_LARGE },
		{ 400, "No required SSL certificate was sent", OUTCOME_MISDIRECTED },
		{ 429, "limit exceeded for '{a=\"larger than\"}'", OUTCOME_THROTTLED },
		{ 401, "too large", OUTCOME_MISDIRECTED },
		{ 404, "", OUTCOME_MISDIRECTED },
		{ 408, "", OUTCOME_TRY_AGAIN },
		{ 413, "", OUTCOME_TOO_LARGE },
		{ 415, "", OUTCOME_REFUSED },
		{ 422, "invalid_argument: invalid labels", OUTCOME_REFUSED },
		{ 422, "resource_exhausted: push rate limit exceeded", OUTCOME_THROTTLED },
		{ 422, "unavailable", OUTCOME_TRY_AGAIN },
		{ 429, "rate limit exceeded, for this size", OUTCOME_THROTTLED },
		{ 429, "message size 9 is larger than configured max 8", OUTCOME_TOO_LARGE },
		{ 503, "", OUTCOME_TRY_AGAIN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(outcome_of_answer(cases[i].status, cases[i].text),
				 cases[i].outcome);
}

/* Returns the sum of the kinds' totals. */
static size_t shares_check(size_t limit, size_t cpus, unsigned int taken)
{
	size_t sum = 0;

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		struct budget b = budget_divide(limit, cpus, taken, kind);

		if (!(taken & KIND_BIT(kind)))
			continue;
		assert_int_equal(b.ring & (b.ring - 1), 0);
		assert_true(b.ring + cpus * b.host.perf_buffer + b.host.tables + b.waiting_samples +
				    b.host.processes + b.host.names + b.host.jit_names + b.window +
				    b.tracked + b.sleepers + b.unwritten_windows +
				    MAX_EXTRA_WINDOWS * b.extra_window <
			    b.total);
		sum += b.total;
	}
	return sum;
}

TEST(the_shares_of_a_budget_fit_in_it)
{
	for (size_t cpus = 1; cpus <= 1024; cpus *= 4) {
		for (unsigned int taken = 1; taken < KIND_BIT(KIND_COUNT); taken++)
			for (size_t limit = budget_smallest(cpus, taken); limit < 64 * GIB;
			     limit += limit / 3)
				assert_in_range(limit - shares_check(limit, cpus, taken), 0,
						KIND_COUNT);
	}
}

RUN_TESTS(T(times_and_sizes_are_parsed_whole_or_refused),
	  T(a_time_of_day_is_the_last_one_or_the_first_after_the_start),
	  T(hazardous_kernels_are_known_by_their_true_version), T(urls_are_checked),
	  T(statuses_have_their_retry_class), T(the_shares_of_a_budget_fit_in_it))
