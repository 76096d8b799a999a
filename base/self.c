#include "base/self.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

int self_spawn(char *const *arguments, const posix_spawn_file_actions_t *actions, pid_t *ret)
{
	/* The environment may hold secrets, and the loader's search path is all that it needs. */
	const char *libraries = getenv("LD_LIBRARY_PATH");
	_cleanup_(freep) char *search =
		libraries ? xasprintf("LD_LIBRARY_PATH=%s", libraries) : NULL;
	char *const environment[] = { search, NULL };
	posix_spawnattr_t attributes;
	int err;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	err = posix_spawn(ret, "/proc/self/exe", actions, &attributes, arguments, environment);
	posix_spawnattr_destroy(&attributes);
	return -err;
}

void self_begin(const char *name)
{
	prctl(PR_SET_NAME, name);
	/* Before glibc 2.26, posix_spawn() cannot start a session. */
	setsid();
	closefrom(STDERR_FILENO + 1);
}

void self_volunteer_for_oom(void)
{
	_cleanup_(closep) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		io_write_all(fd, "1000", strlen("1000"));
}

int self_limit(int resource, unsigned long value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return -errno;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit) ? -errno : 0;
}
