/* What lsprofd status --json prints. Keys may be added, and none is renamed. */
#include "base/clock.h"
#include "daemon/common/json.h"
#include "daemon/health/monitor.h"

static void count_set(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void seconds_set(json_t *object, const char *key, uint64_t nanoseconds)
{
	json_object_set_new(object, key, json_real((double)nanoseconds / SECOND));
}

static void time_set(json_t *object, const char *key, uint64_t time)
{
	json_object_set_new(object, key, time ? json_real((double)time / SECOND) : json_null());
}

static void text_set(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, json_inert(*text ? text : NULL));
}

static json_t *section_add(json_t *object, const char *key)
{
	json_t *section = json_object();

	json_object_set_new(object, key, section);
	return section;
}

#define STOP_SET(name, counter, text) count_set(truncated, counter, counters->stops[STOP_##name]);
#define LOSS_SET(name, text) count_set(lost, text, report->results[WINDOW_##name]);

static json_t *kinds_list(unsigned int taken)
{
	json_t *list = json_array();

	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (taken & KIND_BIT(kind))
			json_array_append_new(list, json_string(kinds[kind].name));
	return list;
}

static void sampling_fill(json_t *sampling, const struct loop_status *loop)
{
	const struct counters *counters = &loop->counters;
	json_t *truncated;

	json_object_set_new(sampling, "profiles", kinds_list(loop->kinds));
	count_set(sampling, "frequency_hz", loop->frequency);
	json_object_set_new(sampling, "actual_frequency_hz",
			    json_real((double)loop->frequency * loop->limit.rate));
	count_set(sampling, "cpus", loop->sampler.cpus);
	seconds_set(sampling, "interval_seconds", loop->interval);
	count_set(sampling, "samples", counters->samples);
	count_set(sampling, "lost", counters->samples_lost);
	json_object_set_new(sampling, "whole_ratio",
			    json_real(counters_whole_share(counters) / 100));
	truncated = section_add(sampling, "truncated");
	TRUNCATION_REASONS(STOP_SET)
}

static void quality_fill(json_t *section, const struct quality *quality)
{
	_cleanup_(vector_freep) struct buffer text = {};
	json_t *causes = json_array();

	for (enum degraded_cause cause = 0; cause < CAUSE_COUNT; cause++)
		if (quality_has_cause(quality, cause))
			json_array_append_new(causes, json_string(cause_label(cause)));
	json_object_set_new(section, "causes", causes);
	quality_describe(quality, &text);
	text_set(section, "trouble", buffer_string(&text));
	json_object_set_new(section, "whole_ratio", json_real(quality->whole));
	json_object_set_new(section, "stacks_harmed_ratio", json_real(quality->stacks_harmed));
	json_object_set_new(section, "names_harmed_ratio", json_real(quality->names_harmed));
}

static void history_fill(json_t *history, const struct store_report *report, const char *state_dir)
{
	_cleanup_(freep) char *error =
		report->error ? store_explain(state_dir, report->error) : NULL;

	text_set(history, "state_dir", state_dir);
	count_set(history, "windows", report->windows);
	count_set(history, "bytes", report->bytes);
	time_set(history, "oldest", report->oldest);
	count_set(history, "windows_in_memory", report->windows_in_memory);
	count_set(history, "windows_lost", report->never_written);
	text_set(history, "error", error ?: "");
}

static void push_fill(json_t *push, const struct push_report *report,
		      const struct loop_status *loop)
{
	json_t *lost;

	text_set(push, "url", loop->url);
	text_set(push, "protocol", loop->protocol);
	count_set(push, "waiting", report->waiting);
	count_set(push, "delivered", report->results[WINDOW_DELIVERED]);
	lost = section_add(push, "lost");
	LOSSES(LOSS_SET)
	count_set(push, "bytes", report->bytes);
	time_set(push, "last_success", report->last_success);
	time_set(push, "last_failure", report->last_failure);
	text_set(push, "last_error", report->reason);
}

static void cost_fill(json_t *section, const struct own_cost *cost, const struct loop_status *loop)
{
	json_t *cpu = section_add(section, "cpu_seconds"),
	       *memory = section_add(section, "memory_bytes");

	seconds_set(cpu, "daemon", cost->cpu);
	seconds_set(cpu, "helpers", cost->helper_cpu);
	seconds_set(cpu, "bpf", loop->counters.kernel_nanoseconds);
	count_set(memory, "daemon", cost->anonymous);
	count_set(memory, "helpers", cost->helper_anonymous);
	count_set(memory, "bpf_maps", loop->sampler.map_bytes);
	count_set(memory, "perf_buffers", loop->sampler.buffer_bytes);
	count_set(section, "memory_limit_bytes", loop->memory_limit);
}

static void limit_fill(json_t *section, const struct limit_status *limit)
{
	_cleanup_(vector_freep) struct buffer text = {};
	json_t *measures = json_array();

	json_object_set_new(section, "ratio", limit->limit ? json_real(limit->limit) : json_null());
	json_object_set_new(section, "is_quota", json_boolean(limit->is_quota));
	json_object_set_new(section, "recent_ratio", json_real(limit->used));
	for (enum limit_measure measure = 0; measure < MEASURE_COUNT; measure++)
		if (limit->measures >> measure & 1)
			json_array_append_new(measures, json_string(measure_label(measure)));
	json_object_set_new(section, "measures", measures);
	measures_describe(limit->measures, &text);
	text_set(section, "effect", buffer_string(&text));
}

void overview_write_json(const struct overview *overview, struct buffer *out)
{
	json_auto_t *root = json_pack("{sb,sb,sb}", "running", true, "healthy", !*overview->trouble,
				      "degraded", overview->loop.quality.causes != 0);
	_cleanup_(freep) char *text = NULL;

	text_set(root, "trouble", overview->trouble);
	text_set(root, "version", VERSION);
	count_set(root, "pid", getpid());
	time_set(root, "started", overview->loop.started);
	text_set(root, "reload_error", overview->loop.reload_error);
	quality_fill(section_add(root, "quality"), &overview->loop.quality);
	sampling_fill(section_add(root, "sampling"), &overview->loop);
	history_fill(section_add(root, "history"), &overview->store, overview->state_dir);
	push_fill(section_add(root, "push"), &overview->push, &overview->loop);
	cost_fill(section_add(root, "cost"), &overview->cost, &overview->loop);
	limit_fill(section_add(root, "cpu_limit"), &overview->loop.limit);
	text = json_dumps(root, JSON_COMPACT);
	buffer_append_string(out, text ?: "");
}
