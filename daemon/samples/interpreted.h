/* Checks a sample's interpreted frames against its process, and weaves them into its stack. */
#pragma once

#include "daemon/samples/pending.h"

/* The span in which the walk of the sample's interpreter took its runtime to be, or NULL. */
const struct span *interpreted_span(const struct finisher *finisher,
				    const struct pending_sample *pending);

/* Attaches the runtime of that span, or drops the frames if the walk took it for another. */
void interpreted_check(const struct finisher *finisher, struct pending_sample *pending,
		       const struct span *span);

/* Returns false if the sample has only native frames, and none is an interpreter's. */
bool interpreted_weave(const struct pending_sample *pending, struct woven_stack *stack);

/* If the sample is in an interpreter that it did not walk, has those of its program do so. */
void interpreted_learn(const struct finisher *finisher, const struct pending_sample *pending);

/* Whether a native frame stands for a run of the runtime's frames. @sp is the low half. */
bool interpreted_takes(const struct pending_sample *pending, const struct mapping *mapping,
		       uint64_t pc, uint32_t sp);

/* Whether the walker of the sample has taken over all generated code. */
bool interpreted_takes_generated(const struct pending_sample *pending);

/* The runtime that the sample has frames of, walked or native. */
enum runtime_kind interpreted_kind(const struct pending_sample *pending);

/* Steps over the run at which the sample's unwinder stands. */
enum stop interpreted_cross(struct pending_sample *pending);
