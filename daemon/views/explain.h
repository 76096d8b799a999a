/* Says how good a profile is, and why it holds less than its user may expect. */
#pragma once

#include "daemon/common/counters.h"
#include "daemon/host/processes/selected.h"
#include "proto/profile/kinds.h"
#include "proto/profile/quantity.h"

/* For a summary line: ", 99.5% whole stacks", or nothing if no sample had a user stack. */
struct phrase explain_whole_share(const struct counters *counters);

/* Logs a line if symbolization of @profile was cut short, and one if its rate was lowered. */
void explain_shortfall(const struct profile *profile);

/* For a snapshot without samples. @alive are the processes that @selection covered at its end. */
void explain_no_samples(const struct selection *selection, enum kind kind,
			const struct selected_processes *alive);

/* For a command that has exited and left @alive, at least one of its descendants, running. */
void explain_survivors(const char *command, const struct selected_processes *alive);
