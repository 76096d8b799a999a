#include "daemon/host/processes/events.h"

#include "daemon/host/processes/program_labels.h"
#include "daemon/host/processes/publication.h"
#include "daemon/host/processes/scans.h"

/*
 * The service's name counts only once its container and command line are known, since those
 * override the executable's name.
 */
static bool is_chosen_by_name(const struct processes *processes, const struct process *process,
			      const struct selection *selection)
{
	const struct cgroup_set *set = cgroups_find(&processes->cgroups, process->cgroups);
	struct origin *origin = process->space->origin;
	struct subject subject = { process->comm.text[0] ? process->comm.text : NULL,
				   origin->executable ?: origin->recheck.former_executable, NULL };

	if (set && selection->wanted.services.count &&
	    program_labels_are_final(processes, origin, set))
		subject.services = program_services(
			processes, &(struct program){ .origin = origin,
						      .set = set,
						      .comm = process->comm,
						      .published = process->published });
	return criteria_match_names(&selection->wanted, &subject);
}

/* The samplers whose choice of @parent covers its children. */
static uint8_t choices_of(const struct processes *processes, const struct process *parent)
{
	uint8_t choices = parent->inherited | parent->was_chosen;

	for (uint32_t i = 0; i < MAX_SAMPLERS; i++)
		if (processes->selections[i] &&
		    is_chosen_by_name(processes, parent, processes->selections[i]))
			choices |= 1U << i;
	return choices;
}

static void fork_apply(struct processes *processes, const struct event *event)
{
	struct process *child = hashmap_remove(&processes->by_pid, &event->pid), *parent;

	if (child)
		process_free(processes, child);
	if (!event->parent || event->parent == event->pid) {
		processes_get_stale(processes, event->pid, event->time);
		return;
	}
	parent = processes_get(processes, event->parent, event->time);
	child = processes_add(processes, event->pid, space_ref(parent->space));
	child->last_seen = event->time;
	child->started = event->time;
	child->is_unseen = true;
	child->parent = parent->pid;
	child->comm = parent->comm;
	child->cgroups = parent->cgroups;
	child->inherited = choices_of(processes, parent);
	processes_note_current(processes, child, event->time);
}

static void exec_apply(struct processes *processes, const struct event *event)
{
	struct process *process = processes_get_stale(processes, event->pid, event->time);

	process->exec_comm = event->comm;
	process_note_start(process, event->time);
	if (process->is_unseen) {
		journal_clear(&process->journal, &processes->mappings->memory);
		process->journal.follows_exec = true;
	} else {
		process_reset_space(processes, process, true);
	}
	process->comm = event->comm;
	process->exited = 0;
	process->was_chosen = 0;
	processes_note_current(processes, process, event->time);
}

static void map_apply(struct processes *processes, const struct event *event)
{
	struct process *process = processes_get_stale(processes, event->pid, event->time);

	if (process->is_unseen &&
	    journal_add(&process->journal, &event->map, event->time, &processes->mappings->memory))
		return;
	process_refresh(processes, process);
	if (space_map(processes->mappings, &process->space, &event->map, event->time,
		      processes->generation) &&
	    process_has_published(processes, process, event->map.start, event->map.end))
		process_queue(processes, process);
	processes_note_current(processes, process, event->time);
}

static void exit_apply(struct processes *processes, const struct event *event)
{
	struct process *process = processes_find_stale(processes, event->pid);

	if (!process)
		return;
	process->last_seen = process->exited = event->time;
	process_watch(processes, process);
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
	processes->counters->process_event_gaps += end > gap->end;
	gap->end = MAX(gap->end, end);
}

/* The check has seen its mapping only if no record up to now has put another in its place. */
static void remap_check_apply(struct processes *processes, struct remap_check *check)
{
	const struct process *process = processes_find(processes, check->pid);
	const struct open_request *range = &check->request;

	mapping_take_check(
		processes->mappings, check,
		process && space_has_only(process->space, range->start, range->end, check->mapping),
		processes->generation);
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
		processes_get_stale(processes, event->pid, event->time)->comm = event->comm;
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
		cgroups_add(&processes->cgroups, event->sampler, (const void *)event->payload,
			    event->size);
		break;
	case EVENT_SCAN:
		scans_apply(processes, event->scan);
		break;
	case EVENT_REMAP_CHECK:
		remap_check_apply(processes, event->remap_check);
		break;
	default:
		break;
	}
}
