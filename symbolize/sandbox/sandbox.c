#include "symbolize/sandbox/sandbox.h"

#include <errno.h>
#include <grp.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/self.h"

#define NOBODY 65534

scmp_filter_ctx sandbox_filter_create(void)
{
	/* qsort() asks sysinfo how much memory there is. */
	static const int allowed[] = {
		SCMP_SYS(read),	      SCMP_SYS(pread64), SCMP_SYS(write),   SCMP_SYS(brk),
		SCMP_SYS(mmap),	      SCMP_SYS(munmap),	 SCMP_SYS(mremap),  SCMP_SYS(sysinfo),
		SCMP_SYS(exit_group), SCMP_SYS(fstat),	 SCMP_SYS(recvmsg), SCMP_SYS(close),
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

	for (size_t i = 0; filter && i < ARRAY_SIZE(allowed); i++) {
		if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0)) {
			seccomp_release(filter);
			return NULL;
		}
	}
	/* malloc_trim() gives memory back with it. */
	if (filter && seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(madvise), 1,
				       SCMP_A2(SCMP_CMP_EQ, MADV_DONTNEED, 0))) {
		seccomp_release(filter);
		return NULL;
	}
	return filter;
}

/* Without CAP_SETUID the user stays, but the filter leaves no call that would use its rights. */
static int privileges_drop(void)
{
	cap_t none = cap_init();
	int err;

	if (setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
	    setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EPERM && errno != EINVAL)
		return -errno;
	err = cap_set_proc(none) ? -errno : 0;
	cap_free(none);
	return err;
}

int sandbox_enter(scmp_filter_ctx filter, uint64_t memory_limit)
{
	int err = self_limit(RLIMIT_DATA, memory_limit), at_parents_death = 0;

	/* A change of user clears it. */
	prctl(PR_GET_PDEATHSIG, &at_parents_death);
	err = err ?: self_limit(RLIMIT_CORE, 0);
	/* A backstop: the daemon kills a reader at SANDBOX_SECONDS, and can then say why. */
	err = err ?: self_limit(RLIMIT_CPU, 2UL * SANDBOX_SECONDS);
	err = err ?: privileges_drop();
	if (!err && (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_PDEATHSIG, at_parents_death)))
		return -errno;
	return err ?: seccomp_load(filter);
}
