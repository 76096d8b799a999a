/* lsprofd --once */
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/commands/command.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/output.h"
#include "daemon/common/log.h"
#include "daemon/kinds/early_runtime.h"
#include "daemon/kinds/heap/preload.h"
#include "daemon/kinds/heap/probes.h"
#include "daemon/limit/limiter.h"
#include "daemon/run/setup.h"
#include "daemon/views/advice.h"
#include "daemon/views/explain.h"
#include "proto/profile/quantity.h"
#include "proto/profile/resident.h"

#define DEFAULT_DURATION (10 * SECOND)
#define PROGRESS_INTERVAL (SECOND / 4)
#define NAMING_TIMEOUT (40 * SECOND)

struct snapshot {
	struct options *options;
	struct profiler_settings settings;
	struct account account;
	struct output output;
	struct signals signals;
	struct command command;
	struct counters counters;
	struct profile *profile;
	struct selected_processes alive; /* listed at the end, only for an explanation */
};

static void snapshot_deinit(struct snapshot *snapshot)
{
	profile_destroy(snapshot->profile);
	vector_free(&snapshot->alive);
	command_deinit(&snapshot->command);
	signals_deinit(&snapshot->signals);
	output_deinit(&snapshot->output);
	account_deinit(&snapshot->account);
}

static int prepare(struct snapshot *snapshot)
{
	struct options *options = snapshot->options;
	int status;

	if (account_find(options->user, &snapshot->account))
		return fail(EXIT_USAGE, "no user is called %s; give --user a name or an id",
			    options->user);
	status = setup_check(options) ?:
			 output_open(&snapshot->output, options->output, options->format,
				     &snapshot->account);
	if (status)
		return status;
	if (signals_init(&snapshot->signals))
		return fail(EXIT_FAILED, "cannot open a signal descriptor; raise ulimit -n");
	snapshot->settings = setup_profiler(options, options_first_kind(options));
	/* A snapshot has one window, and no queue of them. */
	snapshot->settings.budget.window += snapshot->settings.budget.unwritten_windows;
	if (options->command)
		status = command_prepare(
			&snapshot->command, options, &snapshot->account, &snapshot->signals,
			(int[]){ -1, snapshot->output.is_standard ? STDERR_FILENO : -1, -1 });
	snapshot->settings.command = snapshot->command.pid;
	snapshot->settings.is_of_command = snapshot->command.is_subject;
	return status;
}

static void progress_show(const struct pipeline *pipeline, uint64_t elapsed, uint64_t duration)
{
	fprintf(stderr, "\r\033[Klsprofd: %lu of %.3g s, %lu samples (Ctrl-C ends it early)",
		elapsed / SECOND, (double)duration / SECOND, pipeline_counters(pipeline).samples);
}

static int sample(struct snapshot *snapshot)
{
	_cleanup_(pipeline_destroyp) struct pipeline *pipeline = NULL;
	_cleanup_(probes_destroyp) struct probes *probes = NULL;
	struct profiler *profiler = NULL;
	struct limiter limiter = {};
	const struct options *options = snapshot->options;
	uint64_t default_duration = options->command ? NEVER / 2 : DEFAULT_DURATION;
	uint64_t duration = options->duration ?: default_duration, start;
	/* A command has the terminal to itself. */
	bool shows_progress = !options->command && isatty(STDERR_FILENO);
	_cleanup_(freep) char *why = NULL;
	int status =
		setup_pipeline(options, setup_host(options, snapshot->signals.fd), &pipeline, &why);

	if (!status && options->command)
		command_prepare_runtime(&snapshot->command, pipeline);
	else if (!status)
		early_runtimes_of_processes(&snapshot->settings.selection->pids, pipeline);
	if (!status && snapshot->settings.kind == KIND_HEAP &&
	    probes_create(&pipeline_host(pipeline)->inspector.helper, &snapshot->settings,
			  options->heap_interval, &probes))
		return EXIT_FAILED;
	status = status ?: pipeline_add(pipeline, &snapshot->settings, &profiler, &why);
	if (status)
		return fail(status, "%s", why);
	if (probes_start(probes, profiler))
		return EXIT_FAILED;
	start = clock_now();
	status = options->command ? command_start(&snapshot->command) : 0;
	if (status)
		return status;
	for (uint64_t now = start;
	     now - start < duration && !signals_poll(&snapshot->signals) &&
	     !command_has_ended(&snapshot->command) && !probes_have_ended(probes);
	     now = clock_now()) {
		if (shows_progress)
			progress_show(pipeline, now - start, duration);
		pipeline_turn(pipeline, MIN(start + duration,
					    shows_progress ? now + PROGRESS_INTERVAL : NEVER));
		limiter_step_briefly(&limiter, setup_cpu_limit(options), pipeline);
	}
	if (shows_progress)
		fputs("\r\033[K", stderr);
	probes_finish(probes);
	profiler_begin_stop(profiler, clock_now());
	pipeline_finish_stop(pipeline, NAMING_TIMEOUT);
	snapshot->profile = profiler_take(profiler);
	snapshot->counters = pipeline_counters(pipeline);
	if (!selection_is_everything(snapshot->settings.selection) &&
	    (!snapshot->counters.samples || snapshot->command.is_subject))
		selected_list(&pipeline_host(pipeline)->processes, snapshot->settings.selection,
			      sampler_maps(profiler->sampler)->chosen, &snapshot->alive);
	return 0;
}

static int push(const struct snapshot *snapshot)
{
	_cleanup_(freep) char *why = push_once(&snapshot->options->endpoint, snapshot->profile);

	return why ? fail(EXIT_FAILED, "%s", why) : 0;
}

static struct phrase total_describe(const struct profile *profile)
{
	int64_t totals[KIND_MAX_TYPES] = {};
	enum kind kind = profile_kind(profile);
	struct phrase phrase;

	for (size_t i = 0; i < profile->values.count; i++)
		totals[i % profile->type_count] += profile->values.items[i];
	if (kind == KIND_HEAP) {
		snprintf(phrase.text, sizeof(phrase.text), "%.20s allocated, %.20s in use",
			 scale_format(scale_choose("bytes", totals[HEAP_ALLOCATED_BYTES]),
				      totals[HEAP_ALLOCATED_BYTES], false)
				 .text,
			 scale_format(scale_choose("bytes", totals[HEAP_IN_USE_BYTES]),
				      totals[HEAP_IN_USE_BYTES], false)
				 .text);
	} else if (kind == KIND_MEMORY) {
		snprintf(phrase.text, sizeof(phrase.text), "%.20s resident",
			 scale_format(scale_choose("bytes", totals[0]), totals[0], false).text);
	} else if (kind == KIND_WALL) {
		snprintf(phrase.text, sizeof(phrase.text), "%.2f seconds busy, %.2f idle",
			 (double)totals[WALL_BUSY] / SECOND, (double)totals[WALL_IDLE] / SECOND);
	} else {
		snprintf(phrase.text, sizeof(phrase.text), "%.2f CPU seconds",
			 (double)totals[profile->default_type] / SECOND);
	}
	return phrase;
}

/* An empty heap profile is an error only if CMD lacked the library. Others may have been idle. */
static int heap_check(const struct snapshot *snapshot)
{
	const struct counters *counters = &snapshot->counters;

	if (snapshot->settings.kind != KIND_HEAP || counters->samples)
		return 0;
	if (snapshot->settings.is_probed)
		log_line(
			"no allocation was sampled; try a longer --duration, or if its children do the work, give their pids");
	else if (!snapshot->command.has_preloaded)
		log_line("no allocation was sampled; if the program lacks the heap library, %s",
			 preload_advice().text);
	return command_check_preload(&snapshot->command, counters);
}

static void ending_explain(const struct snapshot *snapshot)
{
	const char *name = snapshot->options->command ? snapshot->options->command[0] : NULL;

	if (snapshot->command.is_subject && snapshot->command.has_ended) {
		/* After a signal, the command's children may be on their way out too. */
		if (snapshot->alive.count && WIFEXITED(snapshot->command.status) &&
		    !snapshot->signals.received)
			explain_survivors(name, &snapshot->alive);
		if (WIFEXITED(snapshot->command.status)) {
			advise_on_freed_heap(snapshot->profile);
			advise_on_freed_memory(snapshot->profile, snapshot->command.peak_size);
		}
		return;
	}
	if (!snapshot->counters.samples)
		explain_no_samples(snapshot->settings.selection, snapshot->settings.kind,
				   &snapshot->alive);
	if (name && !snapshot->command.has_ended && !snapshot->signals.received)
		log_info("the duration is over; lsprofd exits when %s does", name);
}

static void summary_show(const struct snapshot *snapshot)
{
	const struct counters *counters = &snapshot->counters;

	if (snapshot->options->stats)
		counters_write(counters, stderr);
	ending_explain(snapshot);
	explain_shortfall(snapshot->profile);
	advise_on_stacks(snapshot->profile, counters);
	advise_on_interpreters(counters);
	advise_on_names(snapshot->profile);
	log_info("%s: %lu samples, %s%s%s, %lu lost", snapshot->output.path, counters->samples,
		 total_describe(snapshot->profile).text,
		 resident_describe_size(snapshot->profile).text, explain_whole_share(counters).text,
		 counters->samples_lost);
}

static int profile_write(struct snapshot *snapshot)
{
	const struct options *options = snapshot->options;
	const struct profile *profile = snapshot->profile;
	const char *host = label_vector_find(&options->labels, "host");
	bool has_name = snapshot->command.is_subject;
	_cleanup_(freep) char *title =
		xasprintf("%s%s%s, %s", has_name ? text_base_name(options->command[0]) : "",
			  has_name ? " on " : "", host,
			  dates_format(profile->time, profile_end(profile)).text);
	_cleanup_(query_result_deinit) struct query_result result = {};
	const struct query *query = &options->query;
	struct view view = options->view;

	view.title = title;
	if (filter_is_empty(&query->filter) && !query->keys.count)
		return output_write(&snapshot->output, profile, view);
	/* A snapshot cannot be taken again, so a filter that fits nothing must not cost it. */
	if (query_run_on(query, profile, title, options->format, &result)) {
		log_line("%s. The snapshot is written without filters", result.why);
	} else {
		query_fill_view(query, &result, &view);
		profile = result.profile;
	}
	return output_write(&snapshot->output, profile, view);
}

static void untimed_warn(const struct profile *profile)
{
	_cleanup_(freep) int64_t *rest = profile_untimed_values(profile);
	int64_t count = 0;

	for (size_t i = 0; i < profile->values.count; i += profile->type_count)
		count += rest[i];
	if (count && profile_kind(profile) != KIND_CPU)
		log_line("some samples have no timestamp, to save memory; raise --memory-limit");
	else if (count)
		log_line("%ld samples have no timestamp, to save memory; raise --memory-limit",
			 count);
}

static int deliver(struct snapshot *snapshot)
{
	int status = profile_write(snapshot);

	if (status)
		return status;
	if (!(snapshot->output.is_standard && snapshot->output.format->write == top_write))
		top_write_summary(snapshot->profile, terminal_of(STDERR_FILENO), stderr);
	if (snapshot->options->timestamps)
		untimed_warn(snapshot->profile);
	if (snapshot->counters.samples_merged)
		log_line(
			"%lu samples were merged to save memory; raise --memory-limit to keep them apart",
			snapshot->counters.samples_merged);
	status = heap_check(snapshot);
	if (!status && options_url(snapshot->options))
		status = push(snapshot);
	summary_show(snapshot);
	return status;
}

int snapshot_run(struct options *options)
{
	_cleanup_(snapshot_deinit) struct snapshot snapshot = { .options = options,
								.signals.fd = -1 };
	int status = prepare(&snapshot);

	if (!status)
		status = sample(&snapshot);
	if (!status)
		status = deliver(&snapshot);
	return options->command ? command_finish(&snapshot.command, &snapshot.signals, status) :
				  status;
}
