#include "proto/profile/waits.h"

#include "base/text.h"

static const char *const names[WAIT_REASONS] = {
	[WAIT_OTHER] = "other",
	[WAIT_FUTEX] = "futex",
	[WAIT_LOCK] = "lock",
	[WAIT_CONDITION] = "condition",
	[WAIT_NETWORK] = "network",
	[WAIT_POLL] = "poll",
	[WAIT_DISK] = "disk",
	[WAIT_PIPE] = "pipe",
	[WAIT_TIMER] = "timer",
	[WAIT_CHILD] = "child",
	[WAIT_PAGE_FAULT] = "page fault",
	[WAIT_STOPPED] = "stopped",
	[WAIT_CPU] = "cpu",
	[WAIT_THROTTLED] = "throttled",
};

const char *wait_name(enum wait_reason reason)
{
	return names[reason < WAIT_REASONS ? reason : WAIT_OTHER];
}

enum wait_reason wait_reason_of(const struct profile *profile, const struct profile_sample *sample)
{
	const char *name = profile_label_text(profile, sample, WAIT_KEY);

	for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++)
		if (text_equal(name, names[reason]))
			return reason;
	return *name ? WAIT_OTHER : WAIT_REASONS;
}

const char *activity_name(enum wait_reason reason)
{
	return reason == WAIT_REASONS ? "running" : wait_name(reason);
}
