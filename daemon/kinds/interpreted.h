/* Checks a sample's interpreted frames against its process, and weaves them into its stack. */
#pragma once

#include "daemon/kinds/walk.h"

/* The span in which the walk of the sample's interpreter took its runtime to be, or NULL. */
const struct span *interpreted_span(const struct walker *walker, const struct walk *walk);

/* Attaches the runtime of that span, or drops the frames if the walk took it for another. */
void interpreted_check(const struct walker *walker, struct walk *walk, const struct span *span);

/* Returns false if the sample has only native frames, and none is an interpreter's. */
bool interpreted_weave(const struct walk *walk, struct woven_stack *stack);

/* If the sample is in an interpreter that it did not walk, has those of its program do so. */
void interpreted_learn(const struct walker *walker, const struct walk *walk);
