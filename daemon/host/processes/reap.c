#include "daemon/host/processes/reap.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/processes/processes.h"
#include "daemon/host/processes/publication.h"
#include "daemon/inspect/proc.h"

/* A task goes on being sampled for a while after its exit record. */
#define EXIT_GRACE SECOND

/* A parent that waits has usually reaped its child within this time. */
#define REAPING_TIME (5 * MILLISECOND)

/* Processes whose exit record was lost are looked for this often. */
#define FULL_SWEEP_INTERVAL MINUTE

/* Sources that nothing maps are dropped once there are a quarter more than before, and so many. */
#define SOURCES_SLACK 64

#define MAX_FORGETTING_ROUNDS 7

/* With what the allocator and the executable's path add. */
#define PROCESS_COST (sizeof(struct process) + 128)

struct sweep {
	struct processes *processes;
	uint64_t horizon;
	bool is_full;
	uint64_t forget_before;
};

/*
 * Returns whether the departure is dealt with. A pid that is still taken at the first check is left
 * to the periodic sweep.
 */
static bool departure_settle(struct processes *processes, struct departure *departure,
			     uint64_t horizon)
{
	struct process *process;

	if (!departure->gone_by) {
		if (horizon < departure->exited + REAPING_TIME)
			return false;
		if (!pid_is_free(departure->pid))
			return true;
		departure->gone_by = clock_now();
		return false;
	}
	/* Its last samples may still be on their way. */
	if (horizon <= departure->gone_by)
		return false;
	process = processes_find_stale(processes, departure->pid);
	if (process && process->is_unseen && process->exited == departure->exited)
		process_free(processes, hashmap_remove(&processes->by_pid, &departure->pid));
	return true;
}

void processes_reap(struct processes *processes, uint64_t horizon)
{
	size_t kept = 0;

	vector_foreach(departure, &processes->departures)
		if (!departure_settle(processes, departure, horizon))
			processes->departures.items[kept++] = *departure;
	processes->departures.count = kept;
}

static bool process_has_expired(const struct sweep *sweep, const struct process *process)
{
	bool is_quiet = process->last_seen + EXIT_GRACE < sweep->horizon;

	/* Whether a process inherited a choice cannot be found out again. */
	if (process->last_seen < sweep->forget_before && !process->inherited &&
	    !process->was_chosen)
		return true;
	return is_quiet && process->pid &&
	       (process->exited ||
		(sweep->is_full && process->last_seen + FULL_SWEEP_INTERVAL < sweep->horizon)) &&
	       pid_is_free(process->pid);
}

static bool process_expire(void *object, void *context)
{
	const struct sweep *sweep = context;
	struct process *process = object;

	if (process_has_expired(sweep, process)) {
		process_free(sweep->processes, process);
		return true;
	}
	process_expire_publication(sweep->processes, process, sweep->horizon);
	return false;
}

/* The time before which the idlest quarter were last seen. */
static uint64_t idlest_quarter(const struct processes *processes)
{
	_cleanup_(vector_freep) struct u64_vector times = {};
	const struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		vector_push(&times, process->last_seen);
	u64_vector_sort_unique(&times);
	return times.count ? times.items[times.count / 4] : 0;
}

static bool is_over_budget(const struct processes *processes)
{
	return processes->mappings->memory + processes->by_pid.count * PROCESS_COST >
	       processes->memory_limit;
}

static bool has_deadline(const struct process *process)
{
	return process->exited || process->rejudge_at ||
	       (process->publication && process->publication->expires != NEVER);
}

/* A pid that has been reused may be listed twice, or for a process that is not watched. */
static void watched_sweep(struct processes *processes, const struct sweep *sweep)
{
	size_t kept = 0;

	u64_vector_sort_unique(&processes->watched);
	vector_foreach(listed, &processes->watched) {
		uint32_t pid = *listed;
		struct process *process = hashmap_get(&processes->by_pid, &pid);

		if (!process)
			continue;
		if (process_has_expired(sweep, process)) {
			process_free(processes, hashmap_remove(&processes->by_pid, &pid));
			continue;
		}
		process_expire_publication(processes, process, sweep->horizon);
		process->is_watched = has_deadline(process);
		if (process->is_watched)
			processes->watched.items[kept++] = pid;
	}
	processes->watched.count = kept;
}

static void sources_drop(struct processes *processes)
{
	sources_sweep(processes->mappings);
	processes->swept_sources = processes->mappings->sources.count;
}

void processes_periodic(struct processes *processes, uint64_t horizon)
{
	struct sweep sweep = { processes, horizon,
			       horizon - processes->swept_at > FULL_SWEEP_INTERVAL, 0 };

	watched_sweep(processes, &sweep);
	if (sweep.is_full)
		processes->swept_at = horizon;
	if (sweep.is_full || publications_are_crowded(processes))
		hashmap_sweep(&processes->by_pid, process_expire, &sweep);
	if (sweep.is_full || is_over_budget(processes) ||
	    processes->mappings->sources.count > processes->swept_sources / 4 * 5 + SOURCES_SLACK)
		sources_drop(processes);
	for (int round = 0; round < MAX_FORGETTING_ROUNDS && is_over_budget(processes); round++) {
		sweep.forget_before = idlest_quarter(processes);
		hashmap_sweep(&processes->by_pid, process_expire, &sweep);
		sources_drop(processes);
	}
	cgroups_periodic(&processes->cgroups);
}
