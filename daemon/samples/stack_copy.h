/* Runs the unwinder over the stack copy that a sample came with. */
#pragma once

#include "daemon/host/processes/space.h"
#include "daemon/kernel/timeline.h"

/* Moves sample->state to the caller. @space has the mappings of the sample's moment. */
enum stop stack_copy_step(struct sample *sample, const struct space *space,
			  const struct unwind_rule *rule);

/* The same for a frame that stands for a run of a runtime's frames, as in unwind_across_run(). */
enum stop stack_copy_cross(struct sample *sample, const struct space *space,
			   const struct interpreted_frame *last, bool in_builtins);

/* Replaces the addresses of saved registers in @state by their values, or forgets them. */
void stack_copy_load_registers(const struct sample *sample, struct unwind_state *state);
