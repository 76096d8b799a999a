/*
 * Whether recent profiles are worse than they should be through lsprofd's own trouble. Programs
 * that cannot be unwound or named are no such trouble. Nothing here reads a clock.
 */
#pragma once

#include <stdbool.h>

#include "base/vector.h"
#include "daemon/common/counters.h"

/* One table gives the enum, the metric's label, and the cause with its fix. */
#define DEGRADED_CAUSES(X)                                                                                    \
	X(READERS_KILLED, "readers_killed",                                                                   \
	  "readers of files are being killed; look for the OOM killer, and raise the service's memory limit") \
	X(READERS_TIMED_OUT, "readers_timed_out",                                                             \
	  "readers of files time out; the log names the files")                                               \
	X(STARVED, "starved", "lsprofd cannot keep up; give it more CPU, or lower --frequency")               \
	X(CPU_LIMIT, "cpu_limit", "the CPU limit is reached; raise --cpu-limit")                              \
	X(SAMPLES_LOST, "samples_lost",                                                                       \
	  "samples are lost; give lsprofd more CPU, lower --frequency, or raise --memory-limit")              \
	X(RECORDS_LOST, "records_lost",                                                                       \
	  "records of processes are lost; give lsprofd more CPU, or raise --memory-limit")                    \
	X(MEMORY, "memory",                                                                                   \
	  "lsprofd is short of memory; raise --memory-limit, and the service's limit")                        \
	X(NAMES_LATE, "names_late",                                                                           \
	  "windows are due before their names are read; give lsprofd more CPU")

#define CAUSE_ENUMERATOR(name, label, text) CAUSE_##name,

enum degraded_cause {
	DEGRADED_CAUSES(CAUSE_ENUMERATOR) CAUSE_COUNT
};

struct quality {
	unsigned int causes;  /* a bit for each degraded_cause; 0 if all is well */
	double whole;	      /* the share of recent user stacks that are whole */
	double stacks_harmed; /* the share of recent samples that lsprofd has cut or lost */
	double names_harmed;  /* the share of recent addresses that lsprofd had no time to name */
};

#define OVERDUE_AFTER (10 * SECOND)

/* The totals since the start, at one moment. */
struct quality_mark {
	uint64_t time;
	struct counters counters;
	uint64_t addresses; /* in finished windows */
	uint64_t overdue;   /* samples that have been waiting for OVERDUE_AFTER, at this moment */
	uint64_t pauses;    /* of readers, for the CPU limit */
	uint64_t shed_at;   /* when the CPU limit last dropped records; or 0 */
};

#define QUALITY_MARKS 8

/* Marks at even steps over one span of time, the oldest first. */
struct recent_marks {
	struct quality_mark items[QUALITY_MARKS];
	size_t count;
};

/* A zeroed one is ready. */
struct quality_meter {
	struct recent_marks for_stacks;
	struct recent_marks for_names;
	unsigned int stack_causes;
	unsigned int name_causes;
};

/* Takes the totals of the present. Names come once for each window, which lasts @interval. */
struct quality quality_update(struct quality_meter *meter, const struct quality_mark *now,
			      uint64_t interval);

static inline bool quality_has_cause(const struct quality *quality, enum degraded_cause cause)
{
	return quality->causes >> cause & 1;
}

const char *cause_label(enum degraded_cause cause);

/* Appends what is harmed, and each cause with its fix, on one line. Nothing, if all is well. */
void quality_describe(const struct quality *quality, struct buffer *out);
