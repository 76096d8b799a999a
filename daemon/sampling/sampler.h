/* The kernel side: the BPF programs, their maps, and a timer on each CPU. Nothing is pinned. */
#pragma once

#include "daemon/budget.h"
#include "daemon/counters.h"
#include "daemon/sampling/ring.h"

#define MAX_CGROUP_SETS 8192

struct sampler_settings {
	uint64_t period;
	const struct budget *budget;
	struct sampler_config config; /* the caller sets kernel_stacks and the by_ flags */
	int epoll;		      /* gets each descriptor that says when to drain */
	int keeper;		      /* of timers, or -1 */
	struct piece_taker piece_taker;
};

struct sampler_health {
	uint32_t cpus;	    /* with a timer */
	int error;	    /* of a CPU that is online and has none, or 0 */
	uint64_t ticked_at; /* when a timer was last seen to fire */
	uint64_t map_bytes;
	uint64_t buffer_bytes;
};

/* The maps that the daemon writes. */
struct shared_maps {
	union page *pages;
	uint32_t page_count;
	struct unwind_rule *rules;
	int processes;
	uint32_t max_processes;
	int verdicts;
	uint64_t *chosen; /* the bitmaps */
	struct runtime *runtimes;
	uint64_t *defined;
	int programs;
};

struct sampler;

/* Forks are followed from now on, but no sample is taken. On failure, *@step says what failed. */
int sampler_create(const struct sampler_settings *settings, struct sampler **ret,
		   const char **step);
void sampler_destroy(struct sampler *sampler);

const struct shared_maps *sampler_maps(const struct sampler *sampler);

void sampler_start(struct sampler *sampler);

/* Moves what the kernel has into @timeline. Returns the time up to which that is complete. */
uint64_t sampler_drain(struct sampler *sampler, struct timeline *timeline);

/* Restarts the timers of CPUs that have been offline. Call it about once a second. */
void sampler_tend(struct sampler *sampler, struct timeline *timeline);

/* Updates the kernel_ counters, and returns the number of samples that were ever lost. */
uint64_t sampler_count(const struct sampler *sampler, struct counters *counters);

struct sampler_health sampler_health(const struct sampler *sampler);

size_t sampler_possible_cpus(void);
