#include "daemon/kinds/heap/probes.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"
#include "daemon/kernel/uprobes.h"
#include "daemon/kinds/heap/preload.h"
#include "daemon/kinds/heap/probe_guard.h"
#include "daemon/kinds/heap/trap_time.h"

#define OTHER_WAYS "use --profile memory, or give it the heap library: %s"

/* Calls that were not seen to return are worth a warning past one in this many. */
#define ABANDONED_RATIO 100

struct probes {
	VECTOR(struct probe_set) sets;
	uint64_t interval;
	bool are_alone; /* no chosen process has the library */
	int own_probe;
	struct probe_guard *guard;
	sighandler_t on_terminal_stop;
};

static void refusal_log(uint32_t pid, const char *why)
{
	log_at(LEVEL_ERROR, "cannot probe the heap of process %u: %s; " OTHER_WAYS, pid, why,
	       preload_advice().text);
}

static void pid_note(struct u64_vector *pids, uint32_t id)
{
	uint32_t pid = census_process_of(id);

	if (pid && pid != (uint32_t)getpid() && preload_is_missing_in(pid))
		vector_push(pids, pid);
}

static void set_add(struct probes *probes, struct helper *helper, uint32_t pid)
{
	struct probe_set set = { .pid = pid };
	_cleanup_(freep) char *why = allocators_find(helper, pid, &set.allocators);

	if (why) {
		refusal_log(pid, why);
		probe_set_deinit(&set);
	} else {
		vector_push(&probes->sets, set);
	}
}

int probes_create(struct helper *helper, struct profiler_settings *settings, uint64_t interval,
		  struct probes **ret)
{
	_cleanup_(probes_destroyp) struct probes *probes = NEW(struct probes);
	_cleanup_(vector_freep) struct u64_vector pids = {};

	probes->own_probe = -1;
	vector_foreach(id, &settings->selection->pids) {
		/* A command that is the subject gets the library at its exec. */
		if (*id == settings->command)
			return 0;
		pid_note(&pids, *id);
	}
	vector_foreach(id, &settings->selection->tids)
		pid_note(&pids, *id);
	u64_vector_sort_unique(&pids);
	probes->are_alone = preload_is_missing(settings->selection);
	if (probes->are_alone && !pids.count)
		return fail(EXIT_FAILED, "no chosen process is left to probe; look it up with ps");
	if (pids.count > MAX_PROBED_PROCESSES) {
		log_line("%zu processes lack the heap library, and at most %d can be probed",
			 pids.count, MAX_PROBED_PROCESSES);
		pids.count = 0;
	}
	vector_foreach(pid, &pids)
		set_add(probes, helper, (uint32_t)*pid);
	if (!probes->sets.count)
		return probes->are_alone ? EXIT_FAILED : 0;
	probes->interval = interval ?: PROBE_DEFAULT_INTERVAL;
	settings->is_probed = true;
	if (probes->are_alone)
		settings->heap_interval = probes->interval;
	*ret = TAKE_PTR(probes);
	return 0;
}

static void cost_log(const struct probe_set *set)
{
	log_info("probes cost process %u about %.1f ms of CPU time, for %lu hits", set->pid,
		 (double)set->shared->cost / MILLISECOND, set->shared->hits);
}

void probes_destroy(struct probes *probes)
{
	if (!probes)
		return;
	probe_guard_destroy(probes->guard);
	vector_foreach(set, &probes->sets) {
		if (probes->guard && set->shared)
			cost_log(set);
		probe_set_deinit(set);
	}
	vector_free(&probes->sets);
	closep(&probes->own_probe);
	if (probes->guard)
		signal(SIGTSTP, probes->on_terminal_stop);
	free(probes);
}

static void start_log(const struct probe_set *set)
{
	_cleanup_(vector_freep) struct buffer names = {};

	vector_foreach(allocator, &set->allocators)
		buffer_printf(&names, "%s%s", names.count ? " and " : "", allocator->name);
	log_info(
		"process %u lacks the heap library, so lsprofd probes its allocator in %s; its children and its earlier allocations are not seen",
		set->pid, buffer_string(&names));
}

/* Returns how many processes have their probes. */
static size_t sets_attach(struct probes *probes, const struct sampler_maps *maps)
{
	uint64_t trap_time = 0;
	size_t attached = 0;

	probes->own_probe = trap_time_measure(maps, &trap_time);
	vector_foreach(set, &probes->sets) {
		int err = MIN(probes->own_probe, 0) ?:
				  probe_set_attach(set, maps, set - probes->sets.items,
						   probes->interval, trap_time);

		if (err)
			refusal_log(set->pid, uprobes_explain(err));
		attached += !err;
	}
	return attached;
}

int probes_start(struct probes *probes, const struct profiler *profiler)
{
	const struct sampler_maps *maps = sampler_maps(profiler->sampler);
	int err;

	if (!probes)
		return 0;
	if (!sets_attach(probes, maps))
		return probes->are_alone ? EXIT_FAILED : 0;
	err = probe_guard_create(probes->sets.items, probes->sets.count, maps,
				 profiler->host->notify_fd, &probes->guard);
	if (err)
		return fail(EXIT_FAILED, "cannot start a thread to watch the probes: %s",
			    error_text(err));
	/* After Ctrl-Z, nothing would take costly probes out. */
	probes->on_terminal_stop = signal(SIGTSTP, SIG_IGN);
	vector_foreach(set, &probes->sets)
		if (set->shared)
			start_log(set);
	return 0;
}

bool probes_have_ended(const struct probes *probes)
{
	if (!probes || !probes->are_alone)
		return false;
	vector_foreach(set, &probes->sets)
		if (set->shared && !set->shared->stop)
			return false;
	return true;
}

static void end_log(uint32_t pid, struct probed_process process)
{
	double seconds = (double)(process.stopped_at - process.attached_at) / SECOND;

	if (process.stop == PROBE_STOP_COST)
		log_line(
			"stopped after %.2f s, since process %u allocates so often that probes would slow it by more than a tenth; the profile has what was measured until then. For more, " OTHER_WAYS,
			seconds, pid, preload_advice().text);
	if (process.stop == PROBE_STOP_EXEC)
		log_line(
			"stopped after %.2f s, since process %u has started another program; take a new snapshot for that",
			seconds, pid);
	if (process.stop == PROBE_STOP_FORK)
		log_line(
			"stopped after %.2f s, since process %u has forked, and no probes could be placed that spare its children; check ulimit -n and CAP_SYS_ADMIN",
			seconds, pid);
	if (process.abandoned > process.calls / ABANDONED_RATIO)
		log_line(
			"%lu of the %lu allocating calls of process %u were not seen to return, as when they throw, and are left out",
			process.abandoned, process.calls, pid);
}

void probes_finish(struct probes *probes)
{
	if (!probes || !probes->guard)
		return;
	probe_guard_stop(probes->guard);
	vector_foreach(set, &probes->sets)
		if (set->shared)
			end_log(set->pid, *set->shared);
}
