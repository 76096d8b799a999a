/* lsprofd report */
#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/output.h"
#include "daemon/common/log.h"
#include "daemon/config/option_table.h"
#include "daemon/config/times.h"
#include "daemon/run/setup.h"
#include "proto/profile/noise.h"

#define DEFAULT_MEMORY_LIMIT GIB

struct report {
	struct options *options;
	struct account account;
	struct output output;
	int folder;
	struct query_result result;
};

static void report_deinit(struct report *report)
{
	query_result_deinit(&report->result);
	closep(&report->folder);
	output_deinit(&report->output);
	account_deinit(&report->account);
}

static int ranges_parse(struct options *options)
{
	struct time_range *main = &options->query.main.range, *base = &options->query.base.range;
	uint64_t now = clock_read(CLOCK_REALTIME);

	*main = time_range_parse(options->since, options->until, now);
	if (main->since >= main->until)
		return fail(EXIT_USAGE, "--until is not after --since; swap them");
	if (!options->base_since && !options->base_until)
		return 0;
	*base = time_range_parse(options->base_since, options->base_until, now);
	if (base->since >= base->until)
		return fail(EXIT_USAGE, "--base-until is not after --base-since; swap them");
	return 0;
}

static int history_folder_open(struct report *report)
{
	const char *state_dir = report->options->state_dir;
	_cleanup_(freep) char *why = NULL;

	report->folder = history_open(state_dir);
	if (report->folder >= 0)
		return 0;
	why = history_explain(state_dir, take_fd(&report->folder));
	return fail(EXIT_FAILED, "%s", why);
}

/* Two ranges of the history may differ in length, so their loads are compared. */
static int growth_check(const struct options *options, const struct query_result *result)
{
	const struct profile *profile = result->profile;
	bool goes_by_load = !options->query.main.files.count && !options->query.base.files.count &&
			    !result->base_scale && result->base_duration &&
			    !profile_shows_level(profile);
	double factor =
		goes_by_load ? (double)profile->duration / (double)result->base_duration : 1;
	struct noise noise = noise_find(profile, result->base_scale ?: factor);
	uint64_t sums[SIDE_COUNT];

	sides_sum(profile, sums);
	sums[SIDE_BASE] = (uint64_t)MIN((double)sums[SIDE_BASE] * factor, (double)PROFILE_MAX_SUM);
	if (100 * (double)sides_change(sums) <= options->allowed_growth * (double)sums[SIDE_BASE] ||
	    noise_explains(noise, sums))
		return 0;
	return fail(EXIT_GREW, "the total grew %s%s, which is more than --fail-above %g allows",
		    sums[SIDE_BASE] ? "by " : "from nothing",
		    sums[SIDE_BASE] ?
			    share_format_rounded(sides_change(sums), sums[SIDE_BASE], false,
						 noise_share_decimals(noise, sums[SIDE_BASE]))
				    .text :
			    "",
		    options->allowed_growth);
}

static int report_write(struct report *report)
{
	const struct options *options = report->options;
	struct query_result *result = &report->result;
	struct view view = options->view;
	int failure = query_run(&options->query, report->folder, options->format, result);

	if (failure)
		return fail(failure == QUERY_IS_WRONG ? EXIT_USAGE : EXIT_FAILED, "%s",
			    result->why);
	vector_foreach(warning, &result->warnings)
		log_line("%s", *warning);
	query_fill_view(&options->query, result, &view);
	if (!text_equal(options->state_dir, option_by_name("state-dir")->default_value))
		view.state_dir = options->state_dir;
	view.is_of_history = !options->query.main.files.count;
	if (!(options->format->flags & FORMAT_SHOWS_DIFFERENCES) &&
	    profile_has_negative(result->profile, view_count_type(&view, result->profile)))
		return fail(EXIT_USAGE,
			    "the format %s shows no differences; give -f top or -f flamegraph",
			    options->format->name);
	failure = output_write(&report->output, result->profile, view);
	if (!failure && !report->output.is_standard)
		log_info("%s: %s of %s", report->output.path, options->format->name, result->title);
	return failure ?: options->has_gate ? growth_check(options, result) : 0;
}

int report_run(struct options *options)
{
	_cleanup_(report_deinit) struct report report = { .options = options, .folder = -1 };
	int status = ranges_parse(options);

	options->query.memory_limit = options->memory_limit ?: DEFAULT_MEMORY_LIMIT;
	query_tune_allocator();
	signal(SIGXFSZ, SIG_IGN);
	account_find(NULL, &report.account);
	if (!status)
		status = output_open(&report.output, options->output ?: "-", options->format,
				     &report.account);
	if (!status && query_reads_history(&options->query))
		status = history_folder_open(&report);
	return status ?: report_write(&report);
}
