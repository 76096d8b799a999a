/* Runs the unwinder over the stack copy that a sample came with. */
#pragma once

#include "daemon/host/processes/space.h"
#include "daemon/kernel/timeline.h"

/* Moves sample->state to the caller. @space has the mappings of the sample's moment. */
enum stop stack_copy_step(struct sample *sample, const struct space *space,
			  const struct unwind_rule *rule);
