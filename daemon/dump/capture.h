/*
 * Takes one stack of each selected thread with the programs of wall time. A waiting thread is read
 * from outside. A running one gives its stack at a timer's tick, or at the end of its next wait.
 */
#pragma once

#include "daemon/dump/dump.h"
#include "daemon/kinds/pipeline.h"

/* For the settings of a profiler of wall time. */
extern const struct kind_ops dump_ops;

/* Runs such a profiler to its end, and gives the dump its threads and its named profile. */
int dump_capture(struct dump *dump, struct pipeline *pipeline, struct profiler *profiler);
