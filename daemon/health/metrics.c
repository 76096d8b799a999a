/* Prometheus's text format. docs/monitoring.md has a row for each metric, and none is renamed. */
#include "base/clock.h"
#include "daemon/health/monitor.h"

struct sheet {
	struct buffer *out;
	const char *name;
	const char *key;
};

static double seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / SECOND;
}

/* What ends in _total is a counter. */
static void family(struct sheet *sheet, const char *name, const char *key, const char *help)
{
	sheet->name = name;
	sheet->key = key;
	buffer_printf(sheet->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		      strstr(name, "_total") ? "counter" : "gauge");
}

static void member(struct sheet *sheet, const char *value, double number)
{
	buffer_printf(sheet->out, "%s{%s=\"%s\"} %.15g\n", sheet->name, sheet->key, value, number);
}

static void single(struct sheet *sheet, const char *name, double number, const char *help)
{
	family(sheet, name, NULL, help);
	buffer_printf(sheet->out, "%s %.15g\n", name, number);
}

#define COUNT(sheet, name, number, help) single(sheet, name, (double)(number), help)
#define STOP_MEMBER(name, counter, text) \
	member(sheet, counter, (double)counters->stops[STOP_##name]);
#define EVENT_MEMBER(name) member(sheet, #name, (double)counters->name);
#define OUTCOME_MEMBER(name, text) member(sheet, text, (double)push->requests[OUTCOME_##name]);
#define LOSS_MEMBER(name, text) member(sheet, text, (double)push->results[WINDOW_##name]);

static void sampling_write(struct sheet *sheet, const struct loop_status *loop)
{
	const struct counters *counters = &loop->counters;

	family(sheet, "lsprofd_profile_enabled", "kind", "Whether that kind of profile is taken.");
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		member(sheet, kinds[kind].name, loop->kinds >> kind & 1);
	COUNT(sheet, "lsprofd_sampling_frequency_hertz", loop->frequency,
	      "Samples per second per CPU.");
	COUNT(sheet, "lsprofd_sampled_cpus", loop->sampler.cpus, "CPUs that have a timer.");
	COUNT(sheet, "lsprofd_samples_total", counters->samples,
	      "Samples in windows, lost ones included.");
	family(sheet, "lsprofd_samples_lost_total", "reason",
	       "Samples of which only the weight was kept.");
	member(sheet, "ring_full", (double)counters->samples_lost);
	COUNT(sheet, "lsprofd_stacks_whole_total", counters->stops[STOP_WHOLE],
	      "User stacks that reach their thread's start.");
	family(sheet, "lsprofd_stacks_truncated_total", "reason", "User stacks that do not.");
	TRUNCATION_REASONS(STOP_MEMBER)
	COUNT(sheet, "lsprofd_stacks_kernel_only_total", counters->stops[STOP_NO_USER_STACK],
	      "Samples of tasks that have no user stack.");
	single(sheet, "lsprofd_stacks_whole_ratio", counters_whole_share(counters) / 100,
	       "Share of whole user stacks since the start.");
	family(sheet, "lsprofd_stats_total", "name", "The counters that --stats prints.");
	COUNTERS(EVENT_MEMBER)
}

static void quality_write(struct sheet *sheet, const struct quality *quality)
{
	family(sheet, "lsprofd_degraded", "cause",
	       "Whether that trouble of lsprofd's own harms recent profiles.");
	for (enum degraded_cause cause = 0; cause < CAUSE_COUNT; cause++)
		member(sheet, cause_label(cause), quality_has_cause(quality, cause));
	family(sheet, "lsprofd_recent_harmed_ratio", "part",
	       "Share of recent stacks, and of names, that its own trouble has cost.");
	member(sheet, "stacks", quality->stacks_harmed);
	member(sheet, "names", quality->names_harmed);
	single(sheet, "lsprofd_recent_whole_ratio", quality->whole,
	       "Share of whole user stacks in the last 30 seconds.");
}

static void store_write(struct sheet *sheet, const struct store_report *store)
{
	COUNT(sheet, "lsprofd_windows_total", store->appended, "Windows that were closed.");
	family(sheet, "lsprofd_store_windows", "place", "Windows in history.");
	member(sheet, "disk", (double)store->windows);
	member(sheet, "memory", (double)store->windows_in_memory);
	family(sheet, "lsprofd_store_bytes", "place", "Space that history takes.");
	member(sheet, "disk", (double)store->bytes);
	member(sheet, "memory", (double)store->bytes_in_memory);
	single(sheet, "lsprofd_store_oldest_timestamp_seconds", seconds(store->oldest),
	       "Start of the oldest window on disk, or 0.");
	COUNT(sheet, "lsprofd_store_writable", !store->error, "Whether the disk takes windows.");
	COUNT(sheet, "lsprofd_store_windows_lost_total", store->never_written,
	      "Windows that left memory before the disk took them.");
}

static void push_write(struct sheet *sheet, const struct push_report *push, bool has_url)
{
	COUNT(sheet, "lsprofd_push_enabled", has_url, "Whether a URL is set.");
	COUNT(sheet, "lsprofd_push_windows_waiting", push->waiting,
	      "Windows that the backend is owed.");
	COUNT(sheet, "lsprofd_push_windows_delivered_total", push->results[WINDOW_DELIVERED],
	      "Windows that it took whole.");
	family(sheet, "lsprofd_push_windows_lost_total", "reason",
	       "Windows that were given up on.");
	LOSSES(LOSS_MEMBER)
	family(sheet, "lsprofd_push_requests_total", "outcome", "Requests to the backend.");
	OUTCOMES(OUTCOME_MEMBER)
	COUNT(sheet, "lsprofd_push_bytes_total", push->bytes, "Bodies of accepted requests.");
	single(sheet, "lsprofd_push_last_success_timestamp_seconds", seconds(push->last_success),
	       "When a request was last accepted, or 0.");
}

static void cost_write(struct sheet *sheet, const struct own_cost *cost,
		       const struct loop_status *loop)
{
	family(sheet, "lsprofd_cpu_seconds_total", "part", "CPU time that profiling costs.");
	member(sheet, "daemon", seconds(cost->cpu));
	member(sheet, "helpers", seconds(cost->helper_cpu));
	member(sheet, "bpf", seconds(loop->counters.kernel_nanoseconds));
	family(sheet, "lsprofd_memory_bytes", "part",
	       "Memory that profiling holds, without mapped files.");
	member(sheet, "daemon", (double)cost->anonymous);
	member(sheet, "helpers", (double)cost->helper_anonymous);
	member(sheet, "bpf_maps", (double)loop->sampler.map_bytes);
	member(sheet, "perf_buffers", (double)loop->sampler.buffer_bytes);
	COUNT(sheet, "lsprofd_memory_limit_bytes", loop->memory_limit,
	      "The limit on all parts but the helpers.");
	single(sheet, "process_cpu_seconds_total", seconds(cost->cpu),
	       "CPU time of the daemon's process.");
	COUNT(sheet, "process_resident_memory_bytes", cost->resident, "Its resident size.");
	single(sheet, "process_start_time_seconds", seconds(loop->started), "When it started.");
}

void overview_write_metrics(const struct overview *overview, struct buffer *out)
{
	const struct loop_status *loop = &overview->loop;
	struct sheet sheet = { .out = out };

	family(&sheet, "lsprofd_build_info", "version", "Always 1.");
	member(&sheet, VERSION, 1);
	COUNT(&sheet, "lsprofd_healthy", !*overview->trouble, "Whether /healthz succeeds.");
	family(&sheet, "lsprofd_reloads_total", "outcome", "Reloads of the configuration.");
	member(&sheet, "applied", (double)loop->reloads);
	member(&sheet, "refused", (double)loop->failed_reloads);
	COUNT(&sheet, "lsprofd_last_reload_successful", !*loop->reload_error,
	      "0 while the files differ from what runs, after a refused reload.");
	quality_write(&sheet, &loop->quality);
	sampling_write(&sheet, loop);
	store_write(&sheet, &overview->store);
	push_write(&sheet, &overview->push, *loop->url);
	cost_write(&sheet, &overview->cost, loop);
}
