#include "daemon/limit/limiter.h"

#include "daemon/common/own_cgroup.h"
#include "daemon/common/own_cost.h"

#define STEP_INTERVAL (50 * MILLISECOND)
#define MACHINE_INTERVAL (10 * SECOND)
#define MEASURE_MEMORY (15 * SECOND)

/* Helpers work only while the daemon does, so /proc is read after so much of either time. */
#define HELPER_INTERVAL (10 * SECOND)
#define HELPER_OWN_TIME (30 * MILLISECOND)

/* What the loop spends on a sample, and on a step with no events, counted in perf's records. */
#define SAMPLE_COST 30
#define STEP_COST 100

#define MEASURE_LABEL(name, label, text) [MEASURE_##name] = (label),
#define MEASURE_TEXT(name, label, text) [MEASURE_##name] = (text),

static uint64_t growth(uint64_t *last, uint64_t total)
{
	uint64_t more = total - MIN(total, *last);

	*last += more;
	return more;
}

/* The gate knows the readers' time at once. /proc adds openers, forks and exits. */
static void children_measure(struct limiter *limiter, pid_t helper, uint64_t now)
{
	uint64_t rollups = cpu_gate_charged(USE_ROLLUP);

	limiter->children_time +=
		growth(&limiter->charged,
		       cpu_gate_charged(USE_READ) + cpu_gate_charged(USE_DWARF) + rollups);
	if (now < limiter->helper_read_at + HELPER_INTERVAL &&
	    limiter->own_time < limiter->own_time_at_read + HELPER_OWN_TIME)
		return;
	if (helper != limiter->helper)
		limiter->retired_helpers_time = limiter->children_time - rollups;
	limiter->helper = helper;
	limiter->helper_read_at = now;
	limiter->own_time_at_read = limiter->own_time;
	growth(&limiter->children_time,
	       limiter->retired_helpers_time + own_cost_of_helper(helper) + rollups);
}

/* An estimate. Timing each event would cost more than a record does. */
static uint64_t records_time_measure(struct limiter *limiter, const struct host *host)
{
	uint64_t time = growth(&limiter->loop_time, clock_read(CLOCK_THREAD_CPUTIME_ID));
	uint64_t records = growth(&limiter->records, host->records.count);
	uint64_t samples = growth(&limiter->samples, host->timeline.samples);

	/* Both counts start anew with another host. */
	limiter->records = host->records.count;
	limiter->samples = host->timeline.samples;
	return time * records / (records + SAMPLE_COST * samples + STEP_COST);
}

/* Returns the allowance for a minute. */
static uint64_t limit_find(struct limiter *limiter, double percent, uint64_t now)
{
	struct limit_status *status = &limiter->status;

	if (!limiter->cpus || now >= limiter->machine_read_at + MACHINE_INTERVAL) {
		limiter->cpus = (double)sysconf(_SC_NPROCESSORS_ONLN);
		limiter->quota = own_cgroup_cpu_quota();
		limiter->machine_read_at = now;
	}
	status->is_quota = limiter->quota / limiter->cpus < percent / 100;
	status->limit = status->is_quota ? limiter->quota / limiter->cpus : percent / 100;
	return (uint64_t)(status->limit * limiter->cpus * MINUTE);
}

static void measures_note(struct limiter *limiter, uint64_t now)
{
	static const enum limit_measure by_use[CPU_USES] = { [USE_READ] = MEASURE_READS,
							     [USE_DWARF] = MEASURE_DWARF,
							     [USE_ROLLUP] = MEASURE_ROLLUPS };
	struct limit_status *status = &limiter->status;

	for (enum cpu_use use = 0; use < CPU_USES; use++)
		if (growth(&limiter->refusals[use], cpu_gate_refusals(use)))
			limiter->taken_at[by_use[use]] = now;
	if (status->rate < 1)
		limiter->taken_at[MEASURE_RATE] = now;
	status->measures = 0;
	for (enum limit_measure measure = 0; measure < MEASURE_COUNT; measure++)
		if (status->limit && limiter->taken_at[measure] &&
		    now < limiter->taken_at[measure] + MEASURE_MEMORY)
			status->measures |= 1U << measure;
}

void limiter_step(struct limiter *limiter, double percent, struct pipeline *pipeline,
		  uint64_t bpf_time)
{
	struct limit_input input = { .now = clock_now() };
	struct limit_status *status = &limiter->status;
	struct host *host = pipeline_host(pipeline);
	struct limit_decision decision;

	if (input.now < limiter->policy.time + STEP_INTERVAL)
		return;
	input.spent_on_loads = growth(&limiter->load_time, ungated_work_time());
	limiter->own_time = clock_read(CLOCK_PROCESS_CPUTIME_ID) - limiter->load_time;
	children_measure(limiter, host->inspector.helper.pid, input.now);
	input.kinds = pipeline_count_profilers(pipeline);
	input.allowance = limit_find(limiter, percent, input.now);
	input.spent =
		growth(&limiter->spent, limiter->own_time + limiter->children_time + bpf_time);
	input.spent_once = growth(&limiter->spent_once,
				  cpu_gate_charged(USE_DWARF) + cpu_gate_charged(USE_ROLLUP) +
					  cpu_gate_charged(USE_KERNEL_SYMBOLS));
	/* The first step has the start of the process. */
	input.spent_once = limiter->policy.time ? input.spent_once : input.spent;
	input.spent_on_records = records_time_measure(limiter, host);
	decision = limit_policy_step(&limiter->policy, &input);

	if (!input.allowance)
		cpu_gate_lift();
	for (enum cpu_use use = 0; input.allowance && use < CPU_USES; use++)
		cpu_gate_grant(use, decision.credits[use]);
	status->rate = pipeline_lower_rate(pipeline, decision.pressure);
	status->used = (double)decision.used / MINUTE / limiter->cpus;
	records_shed(&host->records, decision.sheds_records);
	limiter->taken_at[MEASURE_RECORDS] = host->records.shed_at;
	measures_note(limiter, input.now);
}

void limiter_step_briefly(struct limiter *limiter, double percent, struct pipeline *pipeline)
{
	if (percent)
		limiter_step(limiter, percent, pipeline,
			     pipeline_counters(pipeline).kernel_nanoseconds);
}

const char *measure_label(enum limit_measure measure)
{
	static const char *const labels[MEASURE_COUNT] = { LIMIT_MEASURES(MEASURE_LABEL) };

	return labels[measure];
}

void measures_describe(unsigned int measures, struct buffer *out)
{
	static const char *const texts[MEASURE_COUNT] = { LIMIT_MEASURES(MEASURE_TEXT) };
	const char *separator = "";

	for (enum limit_measure measure = 0; measure < MEASURE_COUNT; measure++) {
		if (!(measures >> measure & 1))
			continue;
		buffer_printf(out, "%s%s", separator, texts[measure]);
		separator = "; ";
	}
}
