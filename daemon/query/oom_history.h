/* What a report on the history adds to the OOM kills that its windows have brought. This blocks. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/views/oom.h"

/*
 * A report takes whole windows, but a kill has an exact time. This leaves @profile with the kills
 * of @range, and reads those of the @windows at its ends that the report has left out.
 */
void oom_history_fit(int folder, const struct window_files *windows, struct time_range range,
		     const struct selector *selector, size_t limit, struct profile *profile);

/* For the kills that a terminal lists, finds the windows that have the victim's memory by stack. */
void oom_history_find_stacks(int folder, const struct profile *profile, size_t limit,
			     struct oom_leads *ret);
