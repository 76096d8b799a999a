#include "daemon/samples/verdict.h"

#include "base/clock.h"
#include "daemon/host/processes/publication.h"

/* The kernel side stops ignoring a process up to this long after it was due. */
#define REJUDGE_DELAY SECOND

static enum ignored judge(const struct finisher *finisher, const struct pending_sample *pending)
{
	const struct selection *selection = finisher->selection;
	const struct sample_record *record = &pending->sample->record;
	const struct cgroup_set *set = pending_cgroups(finisher, pending);
	struct subject subject = { record->comm.text, pending->space->origin->executable, NULL };

	if (selection_needs_service(selection)) {
		struct program program = pending_program(finisher, pending);

		subject.services = program_services(&finisher->host->processes, &program);
	}
	if ((set && set->verdicts[finisher->sampler] == CGROUP_EXCLUDED) ||
	    criteria_match_names(&selection->excluded, &subject))
		return IGNORED_ALWAYS;
	if (selection_is_everything(selection) || record->flags & SAMPLE_CHOSEN ||
	    pending->is_inherited || (set && set->verdicts[finisher->sampler] == CGROUP_CHOSEN) ||
	    criteria_match_names(&selection->wanted, &subject))
		return IGNORED_NOT;
	return IGNORED_UNLESS_CHOSEN;
}

static bool judgement_is_final(const struct finisher *finisher,
			       const struct pending_sample *pending)
{
	const struct selection *selection = finisher->selection;
	const struct cgroup_set *set = pending_cgroups(finisher, pending);
	struct origin *origin = pending->space->origin;

	/* The ring had no room for them. */
	if (!set)
		return false;
	if (selection_needs_container(selection) && cgroup_set_may_get_named(set))
		return false;
	if (pending->sample->record.flags & SAMPLE_KERNEL_THREAD ||
	    !selection_needs_executable(selection))
		return true;
	return selection_needs_service(selection) ?
		       program_labels_are_final(&finisher->host->processes, origin, set) &&
			       program_name_learn(origin, set, NULL) :
		       origin->executable != NULL;
}

/* When lsprofd next looks for a name that could make the process a chosen one; or NEVER. */
static uint64_t next_name_at(const struct finisher *finisher, const struct pending_sample *pending,
			     const struct process *process)
{
	const struct criteria *wanted = &finisher->selection->wanted;
	const struct cgroup_set *set = pending_cgroups(finisher, pending);
	uint64_t time = NEVER;

	if (pending->sample->record.flags & SAMPLE_KERNEL_THREAD)
		return NEVER;
	if (criteria_need_container(wanted) && cgroup_set_lacks_name(set))
		time = set->lookups.retry_at;
	if (wanted->services.count && finisher->host->settings.reads_labels && !process->published)
		time = MIN(time, process->next_look_at);
	return time;
}

/* Has the kernel side drop the process's samples, unless it may soon get a chosen name. */
static void ignoring_begin(const struct finisher *finisher, const struct pending_sample *pending,
			   struct process *process, enum ignored ignored)
{
	uint64_t until =
		ignored == IGNORED_ALWAYS ? NEVER : next_name_at(finisher, pending, process);

	if (until < clock_now() + REJUDGE_DELAY)
		return;
	process_ignore(&finisher->host->processes, process, finisher->sampler,
		       &pending->sample->record, ignored);
	process_ignore_until(&finisher->host->processes, process, until);
}

/* Whether an exclusion that does not fit the sample might, if all were known of its process. */
static bool may_be_excluded(const struct finisher *finisher, const struct pending_sample *pending)
{
	const struct criteria *excluded = &finisher->selection->excluded;
	const struct sample_record *record = &pending->sample->record;
	const struct program program = pending_program(finisher, pending);
	const struct cgroup_set *set = program.set;

	if ((!set || set->is_cut) &&
	    (excluded->cgroups.count || excluded->units.count || criteria_need_container(excluded)))
		return true;
	if (criteria_need_container(excluded) && cgroup_set_lacks_name(set))
		return true;
	if (record->flags & SAMPLE_KERNEL_THREAD)
		return false;
	return (excluded->executables.count && !program.origin->executable) ||
	       (excluded->services.count &&
		program_service_may_match(&finisher->host->processes, &program,
					  &excluded->services));
}

enum sample_verdict verdict_give(const struct finisher *finisher,
				 const struct pending_sample *pending)
{
	const struct sample_record *record = &pending->sample->record;
	struct process *process = pending_process(finisher, pending);
	enum ignored ignored = judge(finisher, pending);

	if (ignored && process && !(record->flags & SAMPLE_IN_EXEC) &&
	    judgement_is_final(finisher, pending))
		ignoring_begin(finisher, pending, process, ignored);
	if (ignored)
		return VERDICT_UNWANTED;
	return may_be_excluded(finisher, pending) ? VERDICT_WITHHELD : VERDICT_WANTED;
}
