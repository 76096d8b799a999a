#include "daemon/query/query_process.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/query/chart.h"
#include "daemon/query/confine.h"
#include "proto/formats/gzip.h"

#define MAX_ANSWER (64 * MIB)
#define FIXED_ARGUMENTS 4

/* The files that are being read take as much as the merge, and so does a view of the result. */
#define MEMORY_DIVISOR 3

static int refuse(enum query_failure failure, const char *key, const char *why)
{
	if (key)
		fprintf(stderr, QUERY_PREFIX "bad %.40s: %s", key, why);
	else
		fprintf(stderr, QUERY_PREFIX "%s", why);
	return failure;
}

/* Times are milliseconds since 1970. Returns NULL, or what the value should have been. */
static const char *argument_take(struct query *query, const char *key, const char *value)
{
	const char *plain_key = text_after(key, "base-") ?: key;
	struct time_range *range = plain_key == key ? &query->main.range : &query->base.range;
	uint64_t time;

	if (text_equal(key, "select"))
		return selector_add(&query->selector, value);
	if (text_equal(key, "normalize")) {
		query->normalizes = true;
		return NULL;
	}
	if (text_equal(key, "profile")) {
		query->kind = kind_by_name(value);
		return query->kind < KIND_COUNT ? NULL : "give cpu, wall or heap";
	}
	/* go tool pprof adds it. */
	if (text_equal(key, "seconds"))
		return NULL;
	if (!text_equal(plain_key, "since") && !text_equal(plain_key, "until"))
		return "there are since, until, base-since, base-until, normalize, profile and select";
	if (!text_to_u64(value, &time) || time > INT64_MAX / MILLISECOND)
		return "give milliseconds since 1970";
	range->until = range->until ?: NEVER;
	*(text_equal(plain_key, "since") ? &range->since : &range->until) = time * MILLISECOND ?: 1;
	return NULL;
}

static int profile_answer(const struct query *query, bool is_pprof, FILE *out)
{
	_cleanup_(query_result_deinit) struct query_result result = {};
	int failure = query_run(query, STDIN_FILENO,
				format_by_name(is_pprof ? "pprof" : "flamegraph"), &result);
	struct view view = {};

	if (failure)
		return refuse(failure, NULL, result.why);
	query_fill_view(query, &result, &view);
	vector_foreach(warning, &result.warnings)
		view_add_note(&view, *warning);
	(is_pprof ? pprof_write : flamegraph_write_data)(result.profile, &view, out);
	free(view.note);
	return 0;
}

int query_process_main(int count, char **arguments)
{
	_cleanup_(query_deinit) struct query query = { .main.range.until = NEVER };
	uint64_t memory_limit;
	FILE *out;
	int failure = 0;

	if (count < FIXED_ARGUMENTS || !text_to_u64(arguments[2], &memory_limit) ||
	    confine(QUERY_PROCESS_NAME, memory_limit, MAX_ANSWER))
		return refuse(QUERY_FAILED, NULL, "cannot set the limits of a process");
	alarm(QUERY_SECONDS + 1);
	query_tune_allocator();
	query.memory_limit = memory_limit / MEMORY_DIVISOR;
	for (int i = FIXED_ARGUMENTS; i < count; i++) {
		char *value = arguments[i];
		const char *key = strsep(&value, "="),
			   *expected = argument_take(&query, key, value ?: "");

		if (expected)
			return refuse(QUERY_IS_WRONG, key, expected);
	}
	out = text_equal(arguments[3], "gzip") ? gzip_open(stdout) : stdout;
	if (text_equal(arguments[1], QUERY_CHART))
		chart_write(STDIN_FILENO, query.main.range, query.memory_limit, out);
	else
		failure = profile_answer(&query, text_equal(arguments[1], QUERY_PPROF), out);
	if (out != stdout)
		fclose(out);
	return failure ?: fflush(stdout) || ferror(stdout) ? QUERY_IS_TOO_LARGE : 0;
}
