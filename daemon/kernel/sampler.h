/* One kind of profile in the kernel: its BPF programs, a timer on each CPU, and a ring buffer. */
#pragma once

#include "daemon/common/counters.h"
#include "daemon/kernel/programs.h"
#include "daemon/kernel/records.h"
#include "daemon/kernel/ring.h"

struct sampler_settings {
	const struct budget *budget;
	const struct host_maps *host;
	struct sampler_config config; /* as for programs_create() */
	int epoll;		      /* gets each descriptor that says when to drain */
	int keeper;		      /* the timer keeper's socket, or -1 */
	struct piece_taker piece_taker;
};

struct sampler_health {
	uint32_t cpus;	    /* with a timer */
	int error;	    /* why an online CPU has no timer, or 0 */
	uint64_t ticked_at; /* when a timer was last seen to fire */
	uint64_t map_bytes;
	uint64_t buffer_bytes;
};

struct sampler;

/* Forks are followed from now on, but no sample is taken. On failure, *@step says what failed. */
int sampler_create(const struct sampler_settings *settings, struct sampler **ret,
		   const char **step);
void sampler_destroy(struct sampler *sampler);

const struct sampler_maps *sampler_maps(const struct sampler *sampler);

/* Call it when runtime_programs_load() has succeeded for its maps. */
void sampler_note_runtime(struct sampler *sampler, uint64_t map_bytes);

int sampler_start(struct sampler *sampler);

/*
 * Samples at a lower rate, with true weights. @pressure goes from 0 for the full rate to 1 for the
 * lowest. Returns the share of the full rate.
 */
double sampler_lower_rate(struct sampler *sampler, double pressure);

/* Moves what the ring has into @timeline. Returns the time up to which that is complete. */
uint64_t sampler_drain(struct sampler *sampler, struct timeline *timeline);

/* Restarts the timers of CPUs that have been offline or throttled. Call it about once a second. */
void sampler_periodic(struct sampler *sampler, struct records *records, struct timeline *timeline);

/* Updates the counters that the kernel side keeps, and returns all that was ever lost. */
struct lost_samples sampler_count(const struct sampler *sampler, struct counters *counters);

struct sampler_health sampler_health(const struct sampler *sampler);
