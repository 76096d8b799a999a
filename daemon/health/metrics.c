/* Prometheus's text format. docs/monitoring.md has a row for each metric, and none is renamed. */
#include "base/clock.h"
#include "daemon/health/monitor.h"

struct writer {
	struct buffer *out;
	const char *name;
	const char *key;
};

static double seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / SECOND;
}

/* A name with _total is a counter, and any other a gauge. */
static void family(struct writer *writer, const char *name, const char *key, const char *help)
{
	writer->name = name;
	writer->key = key;
	buffer_printf(writer->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		      strstr(name, "_total") ? "counter" : "gauge");
}

static void member(struct writer *writer, const char *value, double number)
{
	buffer_printf(writer->out, "%s{%s=\"%s\"} %.15g\n", writer->name, writer->key, value,
		      number);
}

static void single(struct writer *writer, const char *name, double number, const char *help)
{
	family(writer, name, NULL, help);
	buffer_printf(writer->out, "%s %.15g\n", name, number);
}

#define COUNT(writer, name, number, help) single(writer, name, (double)(number), help)
#define STOP_MEMBER(name, counter, text) \
	member(writer, counter, (double)counters->stops[STOP_##name]);
#define EVENT_MEMBER(name) member(writer, #name, (double)counters->name);
#define OUTCOME_MEMBER(name, text) member(writer, text, (double)push->requests[OUTCOME_##name]);
#define LOSS_MEMBER(name, text) member(writer, text, (double)push->results[WINDOW_##name]);

static void sampling_write(struct writer *writer, const struct loop_status *loop)
{
	const struct counters *counters = &loop->counters;

	family(writer, "lsprofd_profile_enabled", "kind", "Whether that kind of profile is taken.");
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		member(writer, kinds[kind].name, loop->kinds >> kind & 1);
	COUNT(writer, "lsprofd_sampling_frequency_hertz", loop->frequency,
	      "Samples per second per CPU.");
	COUNT(writer, "lsprofd_sampled_cpus", loop->sampler.cpus, "CPUs that have a timer.");
	COUNT(writer, "lsprofd_samples_total", counters->samples,
	      "Samples in windows, lost ones included.");
	family(writer, "lsprofd_samples_lost_total", "reason",
	       "Samples of which only the weight was kept.");
	member(writer, "ring_full", (double)counters->samples_lost);
	COUNT(writer, "lsprofd_stacks_whole_total", counters->stops[STOP_WHOLE],
	      "User stacks that reach their thread's start.");
	family(writer, "lsprofd_stacks_truncated_total", "reason", "User stacks that do not.");
	TRUNCATION_REASONS(STOP_MEMBER)
	COUNT(writer, "lsprofd_stacks_kernel_only_total", counters->stops[STOP_NO_USER_STACK],
	      "Samples of tasks that have no user stack.");
	single(writer, "lsprofd_stacks_whole_ratio", counters_whole_share(counters) / 100,
	       "Share of whole user stacks since the start.");
	COUNT(writer, "lsprofd_oom_kills_total", counters->oom_kills,
	      "Selected processes that the OOM killer has killed.");
	family(writer, "lsprofd_stats_total", "name", "The counters that --stats prints.");
	COUNTERS(EVENT_MEMBER)
}

static void quality_write(struct writer *writer, const struct quality *quality)
{
	family(writer, "lsprofd_degraded", "cause",
	       "Whether that trouble of lsprofd's own harms recent profiles.");
	for (enum degraded_cause cause = 0; cause < CAUSE_COUNT; cause++)
		member(writer, cause_label(cause), quality_has_cause(quality, cause));
	family(writer, "lsprofd_recent_harmed_ratio", "part",
	       "Share of recent stacks, and of names, that its own trouble has cost.");
	member(writer, "stacks", quality->stacks_harmed);
	member(writer, "names", quality->names_harmed);
	single(writer, "lsprofd_recent_whole_ratio", quality->whole,
	       "Share of whole user stacks in the last 30 seconds.");
}

static void store_write(struct writer *writer, const struct store_report *store)
{
	COUNT(writer, "lsprofd_windows_total", store->appended, "Windows that were closed.");
	family(writer, "lsprofd_store_windows", "place", "Windows in history.");
	member(writer, "disk", (double)store->windows);
	member(writer, "memory", (double)store->windows_in_memory);
	family(writer, "lsprofd_store_bytes", "place", "Space that history takes.");
	member(writer, "disk", (double)store->bytes);
	member(writer, "memory", (double)store->bytes_in_memory);
	single(writer, "lsprofd_store_oldest_timestamp_seconds", seconds(store->oldest),
	       "Start of the oldest window on disk, or 0.");
	COUNT(writer, "lsprofd_store_writable", !store->error, "Whether the disk takes windows.");
	COUNT(writer, "lsprofd_store_windows_lost_total", store->never_written,
	      "Windows that left memory before the disk took them.");
}

static void push_write(struct writer *writer, const struct push_report *push, bool has_url)
{
	COUNT(writer, "lsprofd_push_enabled", has_url, "Whether a URL is set.");
	COUNT(writer, "lsprofd_push_windows_waiting", push->waiting,
	      "Windows that the backend is owed.");
	COUNT(writer, "lsprofd_push_windows_delivered_total", push->results[WINDOW_DELIVERED],
	      "Windows that it took whole.");
	family(writer, "lsprofd_push_windows_lost_total", "reason",
	       "Windows that were given up on.");
	LOSSES(LOSS_MEMBER)
	family(writer, "lsprofd_push_requests_total", "outcome", "Requests to the backend.");
	OUTCOMES(OUTCOME_MEMBER)
	COUNT(writer, "lsprofd_push_bytes_total", push->bytes, "Bodies of accepted requests.");
	single(writer, "lsprofd_push_last_success_timestamp_seconds", seconds(push->last_success),
	       "When a request was last accepted, or 0.");
}

static void cost_write(struct writer *writer, const struct own_cost *cost,
		       const struct loop_status *loop)
{
	family(writer, "lsprofd_cpu_seconds_total", "part", "CPU time that profiling costs.");
	member(writer, "daemon", seconds(cost->cpu));
	member(writer, "helpers", seconds(cost->helper_cpu));
	member(writer, "bpf", seconds(loop->counters.kernel_nanoseconds));
	family(writer, "lsprofd_memory_bytes", "part",
	       "Memory that profiling holds, without mapped files.");
	member(writer, "daemon", (double)cost->anonymous);
	member(writer, "helpers", (double)cost->helper_anonymous);
	member(writer, "bpf_maps", (double)loop->sampler.map_bytes);
	member(writer, "perf_buffers", (double)loop->sampler.buffer_bytes);
	COUNT(writer, "lsprofd_memory_limit_bytes", loop->memory_limit,
	      "The limit on all parts but the helpers.");
	single(writer, "process_cpu_seconds_total", seconds(cost->cpu),
	       "CPU time of the daemon's process.");
	COUNT(writer, "process_resident_memory_bytes", cost->resident, "Its resident size.");
	single(writer, "process_start_time_seconds", seconds(loop->started), "When it started.");
}

static void limit_write(struct writer *writer, const struct loop_status *loop)
{
	const struct limit_status *limit = &loop->limit;

	single(writer, "lsprofd_cpu_limit_ratio", limit->limit,
	       "Share of the machine that it may use in a minute, or 0 for no limit.");
	single(writer, "lsprofd_cpu_recent_ratio", limit->used,
	       "Share of the machine that it has used in the last minute.");
	family(writer, "lsprofd_cpu_limited", "measure",
	       "Whether the CPU limit has taken that measure in the last 15 seconds.");
	for (enum limit_measure measure = 0; measure < MEASURE_COUNT; measure++)
		member(writer, measure_label(measure), limit->measures >> measure & 1);
	single(writer, "lsprofd_sampling_actual_frequency_hertz",
	       (double)loop->frequency * limit->rate, "The frequency, as the CPU limit leaves it.");
}

void overview_write_metrics(const struct overview *overview, struct buffer *out)
{
	const struct loop_status *loop = &overview->loop;
	struct writer writer = { .out = out };

	family(&writer, "lsprofd_build_info", "version", "Always 1.");
	member(&writer, VERSION, 1);
	COUNT(&writer, "lsprofd_healthy", !*overview->trouble, "Whether /healthz succeeds.");
	family(&writer, "lsprofd_reloads_total", "outcome", "Reloads of the configuration.");
	member(&writer, "applied", (double)loop->reloads);
	member(&writer, "refused", (double)loop->failed_reloads);
	COUNT(&writer, "lsprofd_last_reload_successful", !*loop->reload_error,
	      "0 while the files differ from what runs, after a refused reload.");
	quality_write(&writer, &loop->quality);
	sampling_write(&writer, loop);
	store_write(&writer, &overview->store);
	push_write(&writer, &overview->push, *loop->url);
	cost_write(&writer, &overview->cost, loop);
	limit_write(&writer, loop);
}
