/*
 * Checks the frames that the kernel side has unwound against the mappings of the sample's moment,
 * and unwinds the rest of the stack from its copy.
 */
#pragma once

#include "daemon/samples/pending.h"

/* Each returns false to wait for a file, and goes on from there at the next call. */
bool frames_check_runtime(const struct finisher *finisher, struct pending_sample *pending);
bool frames_advance(const struct finisher *finisher, struct pending_sample *pending);

/* Ends the stack after the frames that have been checked, as `profiler busy`. */
void frames_give_up(struct pending_sample *pending);
