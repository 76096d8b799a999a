/* lsprofd check */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "daemon/cli/check_process.h"
#include "daemon/cli/setup.h"
#include "daemon/log.h"
#include "daemon/sampling/host.h"
#include "daemon/sampling/sampler.h"
#include "symbolize/names/kallsyms.h"

/* The programs are loaded and the events opened, but no sample is taken. */
static int sampler_try(const struct options *options)
{
	struct budget budget = budget_divide(options->memory_limit, sampler_possible_cpus());
	_cleanup_(closep) int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct sampler_settings settings = { SECOND, &budget, { .kernel_stacks = true }, epoll };
	_cleanup_(freep) char *reason = NULL;
	struct sampler *sampler = NULL;
	const char *step;
	int err = sampler_create(&settings, &sampler, &step);

	sampler_destroy(sampler);
	if (!err)
		return 0;
	reason = host_explain(step, err);
	return fail(EXIT_UNFIT_HOST, "%s", reason);
}

int check_run(struct options *options)
{
	int status = setup_check(options) ?: sampler_try(options);
	_cleanup_(freep) char *cache = setup_cache_path(options),
			      *downloads = realpath(cache, NULL);
	struct debug_places places = { options->debug_folders, downloads };
	struct utsname name;

	if (status)
		return status;
	uname(&name);
	printf("This host can be profiled: Linux %s on %s, at up to %lu Hz.\n", name.release,
	       name.machine, host_max_frequency());
	if (host_pid_namespace())
		puts("Only this PID namespace, and those below it, are seen.");
	if (!kallsyms_is_readable())
		puts("Kernel frames have no names: set kernel.kptr_restrict to 1, and allow CAP_SYSLOG.");
	vector_foreach(pid, &options->selection.pids)
		status = check_process(*pid, options->helper_memory_limit, &places) ?: status;
	return status;
}
