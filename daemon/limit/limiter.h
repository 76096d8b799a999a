/* Carries out --cpu-limit: measures what lsprofd spends, and applies policy.h's decisions. */
#pragma once

#include "daemon/kinds/pipeline.h"
#include "daemon/limit/policy.h"

/* What the limit may do. One table gives the enum, the metric's label and the words. */
#define LIMIT_MEASURES(X)                                                    \
	X(DWARF, "dwarf", "lines and inlined calls of new code are put off") \
	X(ROLLUPS, "rollups", "rollups are put off")                         \
	X(RATE, "rate", "the rate is lowered, with true weights")            \
	X(RECORDS, "records", "a storm of new processes is not followed")    \
	X(READS, "reads", "unwind rules and names of new files are put off")

#define MEASURE_ENUMERATOR(name, label, text) MEASURE_##name,

enum limit_measure {
	LIMIT_MEASURES(MEASURE_ENUMERATOR) MEASURE_COUNT
};

/* Shares are of the whole machine. */
struct limit_status {
	double limit;	       /* or 0, if there is none */
	bool is_quota;	       /* the limit is the cgroup's, which is lower than the option */
	double used;	       /* in the last minute */
	double rate;	       /* the share of the frequency that is sampled now */
	unsigned int measures; /* a bit for each that was taken in the last 15 s */
};

/* A zeroed one is ready. It lasts across reloads. */
struct limiter {
	struct limit_status status;
	struct limit_policy policy;
	double cpus;
	double quota; /* in CPUs */
	uint64_t machine_read_at;

	/* Totals at the last step. */
	uint64_t own_time; /* without the next */
	uint64_t load_time;
	uint64_t loop_time;
	uint64_t records;
	uint64_t samples;
	uint64_t spent;
	uint64_t spent_once;
	uint64_t charged; /* to the gate, by child processes */
	uint64_t refusals[CPU_USES];

	/* The time of child processes, and its last reading from /proc. */
	uint64_t children_time;
	uint64_t retired_helpers_time;
	pid_t helper;
	uint64_t helper_read_at;
	uint64_t own_time_at_read;

	uint64_t taken_at[MEASURE_COUNT]; /* or 0 */
};

/*
 * Call it after each turn of @pipeline. @percent of the machine is the limit, or 0 for none.
 * @bpf_time is that of all samples since the process began.
 */
void limiter_step(struct limiter *limiter, double percent, struct pipeline *pipeline,
		  uint64_t bpf_time);

/* For a snapshot: the same, with the pipeline's own count of BPF time, and only with a limit. */
void limiter_step_briefly(struct limiter *limiter, double percent, struct pipeline *pipeline);

const char *measure_label(enum limit_measure measure);

/* Appends the words for each of @measures, on one line. */
void measures_describe(unsigned int measures, struct buffer *out);
