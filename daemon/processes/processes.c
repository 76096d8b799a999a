#include "daemon/processes/processes.h"

#include <errno.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/processes/contexts.h"
#include "daemon/processes/program_labels.h"
#include "daemon/processes/publish.h"
#include "daemon/processes/scans.h"

/* A task goes on being sampled for a while after its exit record. */
#define AFTERLIFE SECOND

/* Processes whose exit record was lost are looked for this often. */
#define FULL_SWEEP_INTERVAL MINUTE

#define RESCAN_PAUSE (10 * SECOND)

/* With what the allocator and the executable's path add. */
#define PROCESS_COST (sizeof(struct process) + 128)

struct sweep {
	struct processes *processes;
	uint64_t horizon;
	bool is_full;
	uint64_t forget_before;
};

static void process_free(struct processes *processes, struct process *process)
{
	process_unpublish(processes, process);
	space_unref(processes->files, process->space);
	context_destroy(processes, process->context);
	free(process);
}

void processes_deinit(struct processes *processes)
{
	struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		process_free(processes, process);
	hashmap_deinit(&processes->by_pid);
	vector_free(&processes->queue);
	cgroups_deinit(&processes->cgroups);
}

struct process *processes_find(const struct processes *processes, uint32_t pid)
{
	return hashmap_get(&processes->by_pid, &pid);
}

static void space_replace(struct processes *processes, struct process *process, struct space *space)
{
	process_unpublish(processes, process);
	space_unref(processes->files, process->space);
	context_destroy(processes, TAKE_PTR(process->context));
	process->samples = process->next_look = 0;
	process->space = space;
	process->identity = (struct process_identity){};
}

static void space_restart(struct processes *processes, struct process *process, bool is_known)
{
	space_replace(
		processes, process,
		space_create(processes->files, process->pid, is_known, processes->generation));
}

struct process *processes_get(struct processes *processes, uint32_t pid, uint64_t time)
{
	struct process *process = processes_find(processes, pid);

	if (!process) {
		process = NEW(struct process);
		process->pid = pid;
		space_restart(processes, process, false);
		hashmap_put(&processes->by_pid, process);
	}
	process->last_seen = time;
	return process;
}

/* A service is judged only with all known that goes before the executable's name. */
static bool passes_choice_on(const struct processes *processes, const struct process *process)
{
	const struct cgroup_set *set = cgroups_find(&processes->cgroups, process->cgroups);
	struct origin *origin = process->space->origin;
	struct subject subject = { process->comm.text[0] ? process->comm.text : NULL,
				   origin->executable, NULL };

	if (set && processes->selection->wanted.services.count &&
	    program_labels_are_final(processes, origin, set))
		subject.service =
			program_labels(processes, origin, set, process->comm, false)->service;
	return process->inherited || process->was_chosen ||
	       criteria_match_names(&processes->selection->wanted, &subject);
}

static void fork_apply(struct processes *processes, const struct event *event)
{
	struct process *child = hashmap_remove(&processes->by_pid, &event->pid), *parent;

	if (child)
		process_free(processes, child);
	child = processes_get(processes, event->pid, event->time);
	if (!event->parent)
		return;
	parent = processes_get(processes, event->parent, event->time);
	space_replace(processes, child, space_ref(parent->space));
	child->parent = parent->pid;
	child->comm = parent->comm;
	child->cgroups = parent->cgroups;
	child->inherited = passes_choice_on(processes, parent);
}

static void gap_apply(struct processes *processes)
{
	struct process *process;

	processes->files->counters->process_event_gaps++;
	hashmap_foreach(process, &processes->by_pid)
		space_restart(processes, process, false);
}

void processes_apply(struct processes *processes, const struct event *event)
{
	struct process *process;

	switch (event->type) {
	case EVENT_FORK:
		fork_apply(processes, event);
		break;
	case EVENT_EXEC:
		process = processes_get(processes, event->pid, event->time);
		space_restart(processes, process, true);
		process->comm = event->comm;
		process->exited = 0;
		process->was_chosen = false;
		break;
	case EVENT_RENAME:
		process = processes_get(processes, event->pid, event->time);
		process->comm = event->comm;
		break;
	case EVENT_MAP:
		process = processes_get(processes, event->pid, event->time);
		if (space_map(processes->files, &process->space, &event->map, event->time,
			      processes->generation) &&
		    process_has_published(processes, process, event->map.start, event->map.end))
			process_queue(processes, process);
		break;
	case EVENT_EXIT:
		if (processes_find(processes, event->pid))
			processes_get(processes, event->pid, event->time)->exited = event->time;
		break;
	case EVENT_GAP:
		gap_apply(processes);
		break;
	case EVENT_CGROUP:
		cgroups_add(&processes->cgroups, (const void *)event->payload, event->size);
		break;
	case EVENT_SCAN:
		scans_apply(processes, event->scan);
		break;
	default:
		break;
	}
}

struct process *processes_identify(struct processes *processes, const struct sample_record *record)
{
	struct process *process = processes_get(processes, record->pid, record->header.time);

	process->cgroups = record->cgroups;
	if (record->flags & SAMPLE_IN_EXEC)
		return process;
	if (process->identity.start_time &&
	    memcmp(&process->identity, &record->identity, sizeof(record->identity)) != 0) {
		process->inherited &= process->identity.start_time == record->identity.start_time;
		space_restart(processes, process, false);
	}
	process->identity = record->identity;
	process->comm = record->comm;
	return process;
}

void processes_doubt(struct processes *processes, uint32_t pid, const struct origin *origin)
{
	struct process *process = processes_find(processes, pid);
	uint64_t now = clock_now();

	if (!process || process->space->origin != origin || now < process->rescan_at)
		return;
	process->rescan_at = now + RESCAN_PAUSE;
	space_restart(processes, process, false);
}

void processes_list_ancestors(const struct processes *processes, uint32_t pid, uint32_t *pids,
			      size_t count)
{
	const struct process *process = processes_find(processes, pid);

	/* Those that have exited have no root to offer. */
	for (size_t found = 0, steps = 0; process && process->parent && found < count && steps < 32;
	     steps++) {
		pid = process->parent;
		process = processes_find(processes, pid);
		if (!process || !process->exited)
			pids[found++] = pid;
	}
}

static bool process_expire(void *object, void *context)
{
	const struct sweep *sweep = context;
	struct process *process = object;
	bool is_quiet = process->last_seen + AFTERLIFE < sweep->horizon;

	/* Whether a process inherited a choice cannot be found out again. */
	if ((process->last_seen < sweep->forget_before && !process->inherited &&
	     !process->was_chosen) ||
	    (is_quiet && (process->exited || sweep->is_full) && process->pid &&
	     kill((pid_t)process->pid, 0) && errno == ESRCH &&
	     (process->exited || process->last_seen + FULL_SWEEP_INTERVAL < sweep->horizon))) {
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
	const struct files *files = processes->files;

	return files->mapping_memory + processes->by_pid.count * PROCESS_COST >
	       files->budget->processes;
}

void processes_tend(struct processes *processes, uint64_t horizon)
{
	struct sweep sweep = { processes, horizon,
			       horizon - processes->swept_at > FULL_SWEEP_INTERVAL, 0 };

	if (sweep.is_full)
		processes->swept_at = horizon;
	for (int round = 0; round == 0 || (round < 8 && is_over_budget(processes)); round++) {
		if (round)
			sweep.forget_before = idlest_quarter(processes);
		hashmap_sweep(&processes->by_pid, process_expire, &sweep);
		sources_sweep(processes->files);
	}
	cgroups_tend(&processes->cgroups);
}
