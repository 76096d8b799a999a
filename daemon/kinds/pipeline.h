/*
 * The event loop from the kernel's records to named profiles: one host, and a profiler for each
 * kind. Nothing on it blocks.
 */
#pragma once

#include "daemon/kinds/profiler.h"

struct pipeline;

/* Each of these two returns 0, or an exit status with its reason in *@why, to be freed. */
int pipeline_create(const struct host_settings *settings, struct pipeline **ret, char **why);

/* Starts sampling. The pipeline owns the profiler, and has room for MAX_SAMPLERS. */
int pipeline_add(struct pipeline *pipeline, const struct profiler_settings *settings,
		 struct profiler **ret, char **why);

/* Destroys a profiler. What it has counted stays. */
void pipeline_remove(struct pipeline *pipeline, struct profiler *profiler);

void pipeline_destroy(struct pipeline *pipeline);
DEFINE_CLEANUP(struct pipeline, pipeline_destroy)

/* Waits for something to do, at most until @deadline, and does it. */
void pipeline_turn(struct pipeline *pipeline, uint64_t deadline);

/*
 * Ends the profilers that have been given profiler_begin_stop(). Within @timeout, all their windows
 * are ready to be taken; for that, it lifts the CPU limit. If no other profiler is left, the
 * pipeline can then only be destroyed.
 */
void pipeline_finish_stop(struct pipeline *pipeline, uint64_t timeout);

/* Each turn of @pipeline gives @successor a turn too. @successor must outlive it. */
void pipeline_share_turns(struct pipeline *pipeline, struct pipeline *successor);

/* Calls profiler_lower_rate() for CPU and wall time, and returns the share of the full rate. */
double pipeline_lower_rate(struct pipeline *pipeline, double pressure);

unsigned int pipeline_count_profilers(const struct pipeline *pipeline);

struct host *pipeline_host(struct pipeline *pipeline);

/* Of the host and of every profiler that it has had. */
struct counters pipeline_counters(const struct pipeline *pipeline);

struct sampler_health pipeline_health(const struct pipeline *pipeline);
