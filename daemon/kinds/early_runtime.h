/*
 * Reads the runtime of what is about to be sampled, so that its frames are there from the first
 * sample. Call these before the profiler is added. A wrong guess only costs the reading: samples
 * are checked as ever. Each returns once the kernel side expects the runtime, or there is none, or
 * time is up.
 */
#pragma once

#include "daemon/kinds/pipeline.h"

/* For an executable that is about to run, and the library that may hold its runtime. */
void early_runtime_of_files(const struct map_entry *program, const struct map_entry *library,
			    struct pipeline *pipeline);

/* For the first few of @pids, by the names of the files that they map. */
void early_runtimes_of_processes(const struct u32_vector *pids, struct pipeline *pipeline);
