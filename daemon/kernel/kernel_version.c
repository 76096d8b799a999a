#include "daemon/kernel/kernel_version.h"

#include <stdlib.h>
#include <string.h>

static struct kernel_version numbers_read(const char *text)
{
	unsigned int numbers[3] = {};
	char *end;

	for (int i = 0; i < 3; i++, text = end + 1) {
		numbers[i] = strtoul(text, &end, 10);
		if (*end != '.')
			break;
	}
	return (struct kernel_version){ .major = numbers[0],
					.minor = numbers[1],
					.patch = numbers[2] };
}

/* Debian and Ubuntu put 0 in the release, and keep the true patch level elsewhere. */
struct kernel_version kernel_version_parse(const char *release, const char *version,
					   const char *signature)
{
	struct kernel_version stated = numbers_read(release), actual = stated;
	const char *debian = strstr(version, "Debian "), *ubuntu = strrchr(signature, ' ');

	if (debian)
		actual = numbers_read(debian + strlen("Debian "));
	else if (ubuntu)
		actual = numbers_read(ubuntu + 1);
	return actual.major == stated.major && actual.minor == stated.minor ? actual : stated;
}

static bool is_before(struct kernel_version version, unsigned int major, unsigned int minor,
		      unsigned int patch)
{
	if (version.major != major)
		return version.major < major;
	return version.minor != minor ? version.minor < minor : version.patch < patch;
}

bool kernel_is_too_old(struct kernel_version version)
{
	return is_before(version, 5, 10, 0);
}

bool kernel_can_deadlock(struct kernel_version version)
{
	return (!is_before(version, 5, 19, 0) && is_before(version, 6, 1, 36)) ||
	       (!is_before(version, 6, 2, 0) && is_before(version, 6, 3, 10));
}
