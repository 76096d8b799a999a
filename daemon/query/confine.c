#include "daemon/query/confine.h"

#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/macros.h"
#include "base/self.h"

#define LOWEST_PRIORITY 19

int confine(const char *name, uint64_t memory_limit, uint64_t largest_output)
{
	cap_t none = cap_init();
	sigset_t empty;
	int err;

	self_begin(name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&empty);
	sigprocmask(SIG_SETMASK, &empty, NULL);
	self_volunteer_for_oom();
	setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
	err = cap_set_proc(none) || prctl(PR_SET_DUMPABLE, 0) ||
	      self_limit(RLIMIT_FSIZE, largest_output);
	cap_free(none);
#ifdef HAS_SHADOW_MEMORY
	memory_limit = RLIM_INFINITY;
#endif
	return err ?: self_limit(RLIMIT_DATA, memory_limit);
}
