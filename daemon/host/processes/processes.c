#include "daemon/host/processes/processes.h"

#include <errno.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/processes/contexts.h"
#include "daemon/host/processes/program_labels.h"
#include "daemon/host/processes/publish.h"
#include "daemon/host/processes/scans.h"

/* A task goes on being sampled for a while after its exit record. */
#define EXIT_GRACE SECOND

/* By then a parent that waits has usually reaped its child. */
#define REAPING_TIME (5 * MILLISECOND)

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
	journal_clear(&process->journal, &processes->files->mapping_memory);
	free(process);
}

void processes_deinit(struct processes *processes)
{
	struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		process_free(processes, process);
	hashmap_deinit(&processes->by_pid);
	vector_free(&processes->queue);
	vector_free(&processes->departures);
	cgroups_deinit(&processes->cgroups);
}

/* Its space may be out of date. */
static struct process *process_peek(const struct processes *processes, uint32_t pid)
{
	return hashmap_get(&processes->by_pid, &pid);
}

static void space_replace(struct processes *processes, struct process *process, struct space *space)
{
	process_unpublish(processes, process);
	space_unref(processes->files, process->space);
	context_destroy(processes, TAKE_PTR(process->context));
	journal_clear(&process->journal, &processes->files->mapping_memory);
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

/* Nothing of an unseen process has been published, so no mapping can have misled a walk. */
static void journal_replay(struct processes *processes, struct process *process)
{
	struct journal journal = process->journal;

	process->journal = (struct journal){};
	process->is_unseen = false;
	if (journal.follows_exec)
		space_restart(processes, process, true);
	for (const struct journal_entry *entry = NULL; (entry = journal_next(&journal, entry));)
		space_map(processes->files, &process->space, &entry->map, entry->time,
			  processes->generation);
	journal_clear(&journal, &processes->files->mapping_memory);
}

/*
 * The kernel side goes on walking by what it has, and those frames wait for the scan. A read of the
 * context that is under way is of the old origin, and will not count.
 */
static void recheck_begin(struct processes *processes, struct process *process)
{
	struct space *old = process->space;

	process->space = space_create_recheck(processes->files, old, process->pid,
					      processes->gap.start, processes->generation);
	if (process->context && process->space->origin != old->origin) {
		process->context->has_failed |= process->context->is_being_read;
		process->context->is_being_read = false;
	}
	space_unref(processes->files, old);
	process->known_gap = processes->gap.end;
}

/* Brings its space up to date. Neither a fork nor a gap costs anything until then. */
static struct process *process_see(struct processes *processes, struct process *process)
{
	if (process && process->is_unseen)
		journal_replay(processes, process);
	if (process && process->known_gap != processes->gap.end)
		recheck_begin(processes, process);
	return process;
}

void processes_note_current(const struct processes *processes, struct process *process,
			    uint64_t time)
{
	process->known_gap = time > processes->gap.end ? processes->gap.end : 0;
}

struct process *processes_find(struct processes *processes, uint32_t pid)
{
	return process_see(processes, process_peek(processes, pid));
}

/* Takes @space. */
static struct process *process_add(struct processes *processes, uint32_t pid, struct space *space)
{
	struct process *process = NEW(struct process);

	process->pid = pid;
	process->space = space;
	process->known_gap = processes->gap.end;
	hashmap_put(&processes->by_pid, process);
	return process;
}

/* Its space may be out of date. */
static struct process *process_note(struct processes *processes, uint32_t pid, uint64_t time)
{
	struct process *process = process_peek(processes, pid);

	if (!process)
		process = process_add(
			processes, pid,
			space_create(processes->files, pid, false, processes->generation));
	process->last_seen = time;
	return process;
}

struct process *processes_get(struct processes *processes, uint32_t pid, uint64_t time)
{
	return process_see(processes, process_note(processes, pid, time));
}

/* A service is judged only with all known that goes before the executable's name. */
static bool passes_choice_on(const struct processes *processes, const struct process *process)
{
	const struct cgroup_set *set = cgroups_find(&processes->cgroups, process->cgroups);
	struct origin *origin = process->space->origin;
	struct subject subject = { process->comm.text[0] ? process->comm.text : NULL,
				   origin->executable ?: origin->recheck.former_executable, NULL };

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
	if (!event->parent || event->parent == event->pid) {
		process_note(processes, event->pid, event->time);
		return;
	}
	parent = processes_get(processes, event->parent, event->time);
	child = process_add(processes, event->pid, space_ref(parent->space));
	child->last_seen = event->time;
	child->is_unseen = true;
	child->parent = parent->pid;
	child->comm = parent->comm;
	child->cgroups = parent->cgroups;
	child->inherited = passes_choice_on(processes, parent);
	processes_note_current(processes, child, event->time);
}

static void exec_apply(struct processes *processes, const struct event *event)
{
	struct process *process = process_note(processes, event->pid, event->time);

	if (process->is_unseen) {
		journal_clear(&process->journal, &processes->files->mapping_memory);
		process->journal.follows_exec = true;
	} else {
		space_restart(processes, process, true);
	}
	process->comm = event->comm;
	process->exited = 0;
	process->was_chosen = false;
	processes_note_current(processes, process, event->time);
}

static void map_apply(struct processes *processes, const struct event *event)
{
	struct process *process = process_note(processes, event->pid, event->time);

	if (process->is_unseen && journal_add(&process->journal, &event->map, event->time,
					      &processes->files->mapping_memory))
		return;
	process_see(processes, process);
	if (space_map(processes->files, &process->space, &event->map, event->time,
		      processes->generation) &&
	    process_has_published(processes, process, event->map.start, event->map.end))
		process_queue(processes, process);
	processes_note_current(processes, process, event->time);
}

static void exit_apply(struct processes *processes, const struct event *event)
{
	struct process *process = process_peek(processes, event->pid);

	if (!process)
		return;
	process->last_seen = process->exited = event->time;
	if (process->is_unseen)
		vector_push(&processes->departures,
			    (struct departure){ event->pid, event->time, 0 });
}

static void gap_apply(struct processes *processes, const struct event *event)
{
	struct gap *gap = &processes->gap;
	uint64_t end = event->size ? event->payload[0] : event->time;

	if (event->time > gap->end)
		gap->start = event->time;
	processes->files->counters->process_event_gaps += end > gap->end;
	gap->end = MAX(gap->end, end);
}

void processes_apply(struct processes *processes, const struct event *event)
{
	switch (event->type) {
	case EVENT_FORK:
		fork_apply(processes, event);
		break;
	case EVENT_EXEC:
		exec_apply(processes, event);
		break;
	case EVENT_RENAME:
		process_note(processes, event->pid, event->time)->comm = event->comm;
		break;
	case EVENT_MAP:
		map_apply(processes, event);
		break;
	case EVENT_EXIT:
		exit_apply(processes, event);
		break;
	case EVENT_GAP:
		gap_apply(processes, event);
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

void processes_rescan(struct processes *processes, uint32_t pid, const struct origin *origin)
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
	const struct process *process = process_peek(processes, pid);

	/* Those that have exited have no root to offer. */
	for (size_t found = 0, steps = 0; process && process->parent && found < count && steps < 32;
	     steps++) {
		pid = process->parent;
		process = process_peek(processes, pid);
		if (!process || !process->exited)
			pids[found++] = pid;
	}
}

static bool pid_is_free(uint32_t pid)
{
	return kill((pid_t)pid, 0) && errno == ESRCH;
}

/* Returns whether it is settled. What is not gone at the first look is left to the sweep. */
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
	process = process_peek(processes, departure->pid);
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

static bool process_expire(void *object, void *context)
{
	const struct sweep *sweep = context;
	struct process *process = object;
	bool is_quiet = process->last_seen + EXIT_GRACE < sweep->horizon;

	/* Whether a process inherited a choice cannot be found out again. */
	if ((process->last_seen < sweep->forget_before && !process->inherited &&
	     !process->was_chosen) ||
	    (is_quiet && (process->exited || sweep->is_full) && process->pid &&
	     pid_is_free(process->pid) &&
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

void processes_periodic(struct processes *processes, uint64_t horizon)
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
	cgroups_periodic(&processes->cgroups);
}
