/* Features are probed. Only known bugs, and the minimum, go by the kernel's version. */
#pragma once

#include <stdbool.h>

struct kernel_version {
	unsigned int major;
	unsigned int minor;
	unsigned int patch;
};

/*
 * The upstream version, from uname's @release and @version and from Ubuntu's
 * /proc/version_signature, which is "" elsewhere.
 */
struct kernel_version kernel_version_parse(const char *release, const char *version,
					   const char *signature);

bool kernel_is_too_old(struct kernel_version version);

/* Whether reading user memory from an interrupt can deadlock it. */
bool kernel_can_deadlock(struct kernel_version version);
