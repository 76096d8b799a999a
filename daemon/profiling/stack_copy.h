/* Runs the unwinder over the stack copy that a sample came with. */
#pragma once

#include "daemon/sampling/timeline.h"

/* Moves sample->state to the caller. */
enum stop stack_copy_step(struct sample *sample, const struct unwind_rule *rule);
