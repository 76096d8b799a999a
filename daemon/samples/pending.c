#include "daemon/samples/pending.h"

struct process *pending_process(const struct finisher *finisher,
				const struct pending_sample *pending)
{
	struct process *process =
		processes_find(&finisher->host->processes, pending->sample->record.pid);

	return process && process->space->origin == pending->space->origin ? process : NULL;
}

struct cgroup_set *pending_cgroups(const struct finisher *finisher,
				   const struct pending_sample *pending)
{
	struct cgroups *cgroups = &finisher->host->processes.cgroups;
	struct cgroup_set *set = cgroups_find(cgroups, pending->sample->record.cgroups);

	if (set && !set->verdicts[finisher->sampler]) {
		enum cgroup_verdict verdict = selection_judge_cgroups(finisher->selection, set);

		cgroups_set_verdict(cgroups, set, finisher->sampler, verdict,
				    verdict == CGROUP_EXCLUDED || !cgroup_set_lacks_name(set) ||
					    !selection_needs_container(finisher->selection));
	}
	if (set)
		set->last_used = MAX(set->last_used, pending->sample->record.header.time);
	return set;
}

struct program pending_program(const struct finisher *finisher,
			       const struct pending_sample *pending)
{
	const struct sample_record *record = &pending->sample->record;

	return (struct program){ .origin = pending->space->origin,
				 .set = pending_cgroups(finisher, pending),
				 .comm = record->comm,
				 .published = pending->published,
				 .is_kernel = record->flags & SAMPLE_KERNEL_THREAD };
}

const struct labelling *pending_labels(const struct finisher *finisher,
				       const struct pending_sample *pending)
{
	struct program program = pending_program(finisher, pending);

	return program_labels(&finisher->host->processes, &program);
}

struct window *pending_target(const struct finisher *finisher, const struct pending_sample *pending)
{
	return finisher->closing && pending->sample->record.header.time <= finisher->closing_time ?
		       finisher->closing :
		       finisher->windows[OPEN_WINDOW];
}
