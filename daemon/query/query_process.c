#include "daemon/query/query_process.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/query/chart.h"
#include "daemon/query/confine.h"
#include "daemon/views/page_causes.h"
#include "proto/formats/gzip.h"
#include "proto/profile/labels.h"

#define MAX_ANSWER (64 * MIB)
#define FIXED_ARGUMENTS 4
#define MAX_KEYS 4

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

static const char *languages_take(struct filter *filter, char *names)
{
	const char *expected = NULL;

	for (const char *name; !expected && (name = strsep(&names, ","));)
		expected = filter_add_language(filter, name);
	return expected;
}

static const char *key_take(struct string_vector *keys, const char *key)
{
	if (!*key || keys->count == MAX_KEYS)
		return "give a label's name, at most 4 times";
	vector_push(keys, text_equal(key, "service") ? SERVICE_KEY : key);
	return NULL;
}

/* Times are milliseconds since 1970. Returns NULL, or what the value should have been. */
static const char *argument_take(struct query *query, const char *key, char *value)
{
	static const char *const patterns[FILTER_PATTERN_COUNT] = {
		[FILTER_FOCUS] = "focus",
		[FILTER_IGNORE] = "ignore",
		[FILTER_HIDE] = "hide",
		[FILTER_SHOW] = "show",
	};
	const char *plain_key = text_after(key, "base-") ?: key;
	struct time_range *range = plain_key == key ? &query->main.range : &query->base.range;
	uint64_t time;

	for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++)
		if (text_equal(key, patterns[which]))
			return filter_set_pattern(&query->filter, which, value);
	if (text_equal(key, "language"))
		return languages_take(&query->filter, value);
	if (text_equal(key, "no-kernel")) {
		query->filter.drops_kernel = true;
		return *value ? "give it no value, or leave it out" : NULL;
	}
	if (text_equal(key, "by"))
		return key_take(&query->keys, value);
	if (text_equal(key, "sample-type")) {
		query->sample_type = value;
		return NULL;
	}
	if (text_equal(key, "select"))
		return selector_add(&query->selector, value);
	if (text_equal(key, "normalize")) {
		query->normalizes = true;
		return NULL;
	}
	if (text_equal(key, "profile")) {
		query->kind = kind_by_name(value);
		return query->kind < KIND_COUNT ? NULL : "give cpu, wall, heap or memory";
	}
	/* go tool pprof adds it. */
	if (text_equal(key, "seconds"))
		return NULL;
	if (!text_equal(plain_key, "since") && !text_equal(plain_key, "until"))
		return "there are since, until, base-since, base-until, normalize, profile, sample-type, select, focus, ignore, hide, show, language, no-kernel and by";
	if (!text_to_u64(value, &time) || time > INT64_MAX / MILLISECOND)
		return "give milliseconds since 1970";
	range->until = range->until ?: NEVER;
	*(text_equal(plain_key, "since") ? &range->since : &range->until) = time * MILLISECOND ?: 1;
	return NULL;
}

static int profile_answer(const struct query *query, const char *kind, FILE *out)
{
	bool is_pprof = text_equal(kind, QUERY_PPROF);
	_cleanup_(query_result_deinit) struct query_result result = {};
	int failure = query_run(query, STDIN_FILENO,
				format_by_name(is_pprof ? "pprof" : "flamegraph"), &result);
	struct view view = {};

	if (failure)
		return refuse(failure, NULL, result.why);
	query_fill_view(query, &result, &view);
	vector_foreach(warning, &result.warnings)
		view_add_note(&view, *warning);
	if (is_pprof)
		pprof_write(result.profile, &view, out);
	else if (text_equal(kind, QUERY_CAUSES))
		page_causes_write(result.profile, &view, out);
	else
		flamegraph_write_data(result.profile, &view, out);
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
		char *key = strsep(&value, "=");
		const char *expected = argument_take(&query, key, value ?: key + strlen(key));

		if (expected)
			return refuse(QUERY_IS_WRONG, key, expected);
	}
	out = text_equal(arguments[3], "gzip") ? gzip_open(stdout) : stdout;
	if (text_equal(arguments[1], QUERY_CHART))
		chart_write(STDIN_FILENO, query.kind, query.main.range, query.memory_limit, out);
	else
		failure = profile_answer(&query, arguments[1], out);
	if (out != stdout)
		fclose(out);
	return failure ?: fflush(stdout) || ferror(stdout) ? QUERY_IS_TOO_LARGE : 0;
}
