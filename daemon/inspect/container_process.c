#include "daemon/inspect/container_process.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/inspect/proc.h"

#define MAX_ANCESTORS 64

/* The kernel's limit. */
#define MAX_USER_NAMESPACE_DEPTH 33

static bool has_cgroups(uint32_t pid, struct buffer *cgroups)
{
	_cleanup_(vector_freep) struct buffer text = {};

	return proc_read(pid, "cgroup", &text) == 0 &&
	       text_equal(buffer_string(&text), buffer_string(cgroups));
}

uint64_t container_age(uint32_t pid, const char *id)
{
	_cleanup_(vector_freep) struct buffer cgroups = {}, stat = {};
	uint64_t now = clock_read(CLOCK_BOOTTIME), oldest = now;

	/* From inside the container, a cgroup namespace hides its id. */
	if (proc_read(pid, "cgroup", &cgroups) ||
	    (!strstr(buffer_string(&cgroups), id) && !has_cgroups(getpid(), &cgroups)))
		return 0;
	for (int i = 0; i < MAX_ANCESTORS && has_cgroups(pid, &cgroups); i++) {
		uint64_t start;

		if (proc_read(pid, "stat", &stat))
			break;
		start = proc_stat_field(buffer_string(&stat), STAT_START_TIME) *
			(SECOND / sysconf(_SC_CLK_TCK));
		oldest = MIN(oldest, start ?: now);
		pid = proc_stat_field(buffer_string(&stat), STAT_PARENT);
	}
	return now - oldest;
}

bool container_is_own(uint32_t pid, const char *id)
{
	_cleanup_(vector_freep) struct buffer own = {};

	return proc_read(getpid(), "cgroup", &own) == 0 &&
	       (strstr(buffer_string(&own), id) || has_cgroups(pid, &own));
}

uint32_t container_owner(uint32_t pid, const char *id)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/ns/user", pid);
	_cleanup_(vector_freep) struct buffer cgroups = {};
	_cleanup_(closep) int namespace = open(path, O_RDONLY | O_CLOEXEC);
	uid_t owner = 0;

	/* The pid may be another process's by now. */
	if (proc_read(pid, "cgroup", &cgroups) || !strstr(buffer_string(&cgroups), id))
		return 0;
	/* lsprofd's own namespace is the first that has no parent to give. */
	for (int i = 0; i < MAX_USER_NAMESPACE_DEPTH; i++) {
		int parent = ioctl(namespace, NS_GET_PARENT);

		if (parent < 0)
			return errno == EPERM ? owner : 0;
		if (ioctl(namespace, NS_GET_OWNER_UID, &owner))
			owner = 0;
		close(namespace);
		namespace = parent;
	}
	return 0;
}
