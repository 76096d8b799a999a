#include "daemon/host/processes/processes.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/processes/publication.h"

#define RESCAN_PAUSE (10 * SECOND)
#define SHORTEST_LOOK_PAUSE (400 * MILLISECOND)

void process_free(struct processes *processes, struct process *process)
{
	process_unpublish(processes, process);
	space_unref(processes->mappings, process->space);
	context_destroy(process->context, &processes->mappings->memory);
	journal_clear(&process->journal, &processes->mappings->memory);
	published_name_set(&process->published, NULL);
	free(process);
}

void processes_deinit(struct processes *processes)
{
	struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		process_free(processes, process);
	hashmap_deinit(&processes->by_pid);
	vector_free(&processes->queue);
	vector_free(&processes->watched);
	vector_free(&processes->departures);
	cgroups_deinit(&processes->cgroups);
}

struct process *processes_find_stale(const struct processes *processes, uint32_t pid)
{
	return hashmap_get(&processes->by_pid, &pid);
}

static void space_replace(struct processes *processes, struct process *process, struct space *space)
{
	process_unpublish(processes, process);
	space_unref(processes->mappings, process->space);
	context_destroy(TAKE_PTR(process->context), &processes->mappings->memory);
	journal_clear(&process->journal, &processes->mappings->memory);
	process->samples = process->next_search = 0;
	process->space = space;
	process->identity = (struct process_identity){};
}

void process_reset_space(struct processes *processes, struct process *process, bool is_known)
{
	space_replace(
		processes, process,
		space_create(processes->mappings, process->pid, is_known, processes->generation));
	if (is_known)
		process->space->origin->name.comm = process->exec_comm;
}

void process_note_start(struct process *process, uint64_t time)
{
	published_name_set(&process->published, NULL);
	process->next_look_at = 0;
	process->started = time;
}

uint64_t process_start_time(const struct process *process)
{
	return process->started ?: process->identity.start_time;
}

void process_note_look(struct process *process, uint64_t now)
{
	uint64_t age = now - MIN(now, process_start_time(process));

	process->next_look_at = now + MAX(age, SHORTEST_LOOK_PAUSE);
}

/* Nothing of an unseen process has been published, so no mapping can have misled a walk. */
static void journal_replay(struct processes *processes, struct process *process)
{
	struct journal journal = process->journal;

	process->journal = (struct journal){};
	process->is_unseen = false;
	if (journal.follows_exec)
		process_reset_space(processes, process, true);
	for (const struct journal_entry *entry = NULL; (entry = journal_next(&journal, entry));)
		space_map(processes->mappings, &process->space, &entry->map, entry->time,
			  processes->generation);
	journal_clear(&journal, &processes->mappings->memory);
}

/*
 * The kernel side goes on unwinding by the old mappings, and those samples wait for the scan. A
 * read of the context that is under way belongs to the old origin, and its result is dropped.
 */
static void recheck_begin(struct processes *processes, struct process *process)
{
	struct space *old = process->space;

	process->space = space_create_recheck(processes->mappings, old, process->pid,
					      processes->gap.start, processes->generation);
	if (process->context && process->space->origin != old->origin) {
		process->context->has_failed |= process->context->is_being_read;
		process->context->is_being_read = false;
	}
	/* If the gap hides an exec, the identity at its next sample will show that. */
	if (process->identity.start_time)
		origin_copy_name(process->space->origin, old->origin);
	space_unref(processes->mappings, old);
	process->known_gap = processes->gap.end;
}

/* A fork's journal and a gap in the records are dealt with only here, when a process is needed. */
struct process *process_refresh(struct processes *processes, struct process *process)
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
	return process_refresh(processes, processes_find_stale(processes, pid));
}

struct process *processes_add(struct processes *processes, uint32_t pid, struct space *space)
{
	struct process *process = NEW(struct process);

	process->pid = pid;
	process->space = space;
	process->known_gap = processes->gap.end;
	hashmap_put(&processes->by_pid, process);
	return process;
}

struct process *processes_get_stale(struct processes *processes, uint32_t pid, uint64_t time)
{
	struct process *process = processes_find_stale(processes, pid);

	if (!process)
		process = processes_add(
			processes, pid,
			space_create(processes->mappings, pid, false, processes->generation));
	process->last_seen = time;
	return process;
}

struct process *processes_get(struct processes *processes, uint32_t pid, uint64_t time)
{
	return process_refresh(processes, processes_get_stale(processes, pid, time));
}

struct process *processes_identify(struct processes *processes, const struct sample_record *record)
{
	struct process *process = processes_get(processes, record->pid, record->header.time);

	process->cgroups = record->cgroups;
	if (record->flags & SAMPLE_IN_EXEC)
		return process;
	if (process->identity.start_time &&
	    memcmp(&process->identity, &record->identity, sizeof(record->identity)) != 0) {
		if (process->identity.start_time != record->identity.start_time)
			process->inherited = 0;
		process_note_start(process, record->header.time);
		process_reset_space(processes, process, false);
	}
	process->identity = record->identity;
	process->comm = record->comm;
	return process;
}

void processes_rescan(struct processes *processes, uint32_t pid, const struct origin *origin)
{
	struct process *process = processes_find(processes, pid);
	uint64_t now = clock_now();
	struct space *old;

	if (!process || process->space->origin != origin || now < process->rescan_at)
		return;
	process->rescan_at = now + RESCAN_PAUSE;
	old = space_ref(process->space);
	process_reset_space(processes, process, false);
	origin_copy_name(process->space->origin, old->origin);
	space_unref(processes->mappings, old);
}

void processes_list_ancestors(const struct processes *processes, uint32_t pid, uint32_t *pids,
			      size_t count)
{
	const struct process *process = processes_find_stale(processes, pid);

	/* Those that have exited have no root to offer. */
	for (size_t found = 0, steps = 0; process && process->parent && found < count && steps < 32;
	     steps++) {
		pid = process->parent;
		process = processes_find_stale(processes, pid);
		if (!process || !process->exited)
			pids[found++] = pid;
	}
}

void processes_add_sampler(struct processes *processes, uint32_t sampler,
			   const struct selection *selection, int verdicts)
{
	processes->selections[sampler] = selection;
	cgroups_set_verdict_map(&processes->cgroups, sampler, verdicts);
}

void processes_remove_sampler(struct processes *processes, uint32_t sampler)
{
	struct process *process;

	processes->selections[sampler] = NULL;
	cgroups_set_verdict_map(&processes->cgroups, sampler, 0);
	hashmap_foreach(process, &processes->by_pid) {
		process->inherited &= ~(1U << sampler);
		process->was_chosen &= ~(1U << sampler);
		process_stop_ignoring(processes, process, sampler);
	}
}
