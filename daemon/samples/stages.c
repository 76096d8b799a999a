#include "daemon/samples/stages.h"

#include "base/clock.h"
#include "daemon/host/processes/context_search.h"
#include "daemon/host/processes/moved_code.h"
#include "daemon/host/processes/program_labels.h"
#include "daemon/host/processes/scans.h"
#include "daemon/inspect/proc.h"
#include "daemon/samples/aggregate.h"
#include "daemon/samples/assemblies.h"
#include "daemon/samples/frames.h"
#include "daemon/samples/scripts.h"
#include "daemon/samples/verdict.h"

/* After an exec record, the executable's mapping follows within this time. */
#define EXEC_TIMEOUT (100 * MILLISECOND)

/*
 * If an exec may be among the records lost since the sample, a later scan says nothing of it. If
 * there can be no scan, the sample's identity may still show that no exec came before it.
 */
static void origin_check(const struct finisher *finisher, struct pending_sample *pending)
{
	const struct sample_record *record = &pending->sample->record;
	struct mappings *mappings = &finisher->host->mappings;
	struct space *old = pending->space;
	struct origin *origin = old->origin;

	origin_note_identity(origin, record);
	if (origin_was_in_gap(origin, record->header.time) && !origin_kept_executable(origin))
		pending->space = space_create_unknown(mappings);
	else if (scans_are_too_late(&finisher->host->processes, origin, record) &&
		 origin_kept_identity(origin, record))
		pending->space = space_create_remnant(mappings, old);
	else
		return;
	space_unref(mappings, old);
}

/* Returns false while more may yet be learnt of the program's executable and mappings. */
static bool origin_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	const struct sample_record *record = &pending->sample->record;
	struct origin *origin = pending->space->origin;

	if (record->flags & SAMPLE_KERNEL_THREAD || origin->executable)
		return true;
	if (origin->is_known)
		return finisher->host->horizon > record->header.time + EXEC_TIMEOUT;
	if (scans_read_maps(&finisher->host->processes, origin, record))
		return true;
	if (origin->scanning)
		pending_park(pending, &origin->scans_ended);
	return false;
}

static bool container_step(const struct finisher *finisher, struct pending_sample *pending)
{
	struct cgroup_set *set = pending_cgroups(finisher, pending);

	return !set || cgroups_name_container(&finisher->host->processes.cgroups, set,
					      pending->sample->record.pid);
}

/* Returns whether the name of the sample's program is final, or is not needed. */
static bool name_learn(const struct finisher *finisher, struct pending_sample *pending)
{
	return pending->sample->record.flags & SAMPLE_KERNEL_THREAD ||
	       program_name_learn(pending->space->origin, pending_cgroups(finisher, pending),
				  &pending->sample->start);
}

/*
 * /proc is asked only after the other samples of this turn, one of which may bring the name. Most
 * processes that lack it are short, and have gone by then.
 */
static bool name_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	const struct sample_record *record = &pending->sample->record;
	struct origin *origin = pending->space->origin;

	if (name_learn(finisher, pending) || !origin->executable)
		return true;
	if (!pending->has_waited)
		return false;
	if (!origin->name.is_being_read && pid_is_free(record->pid) &&
	    (!origin->pid || pid_is_free(origin->pid)))
		return true;
	return scans_read_name(&finisher->host->processes, origin, record);
}

static bool labels_step(const struct finisher *finisher, struct pending_sample *pending)
{
	bool has_labels = program_labels_prepare(&finisher->host->processes, pending->space->origin,
						 pending_cgroups(finisher, pending),
						 &pending->sample->record);

	return name_prepare(finisher, pending) && has_labels;
}

/* Returns the sample's process, if it is still that program and may publish a name. */
static struct process *publisher_of(const struct finisher *finisher,
				    const struct pending_sample *pending)
{
	return finisher->host->settings.reads_labels && !pending->published &&
			       !(pending->sample->record.flags & SAMPLE_KERNEL_THREAD) ?
		       pending_process(finisher, pending) :
		       NULL;
}

/* A sample that was wanted without the name may be excluded by it. */
static void published_name_take(const struct finisher *finisher, struct pending_sample *pending,
				const struct process *process)
{
	if (!process || !process->published)
		return;
	published_name_set(&pending->published, process->published);
	if (pending->stage != STAGE_SELECT && finisher->selection->excluded.services.count)
		pending->verdict = verdict_give(finisher, pending);
}

static bool published_name_step(const struct finisher *finisher, struct pending_sample *pending)
{
	struct process *process = publisher_of(finisher, pending);

	if (process &&
	    !context_need_name(&finisher->host->processes, process, &pending->sample->record,
			       selection_needs_service(finisher->selection)))
		return false;
	published_name_take(finisher, pending, process);
	return true;
}

/* A process that is not wanted has its mappings read only if the choice depends on them. */
static bool select_step(const struct finisher *finisher, struct pending_sample *pending)
{
	bool has_labels = true;

	origin_check(finisher, pending);
	if (selection_needs_service(finisher->selection))
		has_labels = labels_step(finisher, pending);
	else if (selection_needs_container(finisher->selection))
		has_labels = container_step(finisher, pending);
	if ((selection_needs_executable(finisher->selection) &&
	     !origin_prepare(finisher, pending)) ||
	    !has_labels ||
	    (finisher->selection->wanted.services.count && !published_name_step(finisher, pending)))
		return false;
	pending->verdict = verdict_give(finisher, pending);
	return true;
}

/* The labels are asked for now too, since the process may not live long. */
static bool mappings_step(const struct finisher *finisher, struct pending_sample *pending)
{
	origin_check(finisher, pending);
	labels_step(finisher, pending);
	moved_code_check(&finisher->host->processes, pending->space->origin,
			 &pending->sample->record);
	return origin_prepare(finisher, pending);
}

static bool memory_step(const struct finisher *finisher, struct pending_sample *pending)
{
	return !finisher->hooks->read_memory || pending->sample->oom ||
	       finisher->hooks->read_memory(finisher->kind_state, pending);
}

/* The sample's process, if its threads' labels are read. */
static struct process *labelled_process(const struct finisher *finisher,
					const struct pending_sample *pending)
{
	return finisher->host->settings.reads_labels && pending->mappings.count ?
		       pending_process(finisher, pending) :
		       NULL;
}

static bool context_search_step(const struct finisher *finisher, struct pending_sample *pending)
{
	struct process *process = labelled_process(finisher, pending);

	if (process)
		context_search(&finisher->host->processes, process, &pending->sample->record);
	return true;
}

static bool context_keys_step(const struct finisher *finisher, struct pending_sample *pending)
{
	size_t count = thread_labels_keys_needed(&pending->sample->labels);
	struct process *process = count ? labelled_process(finisher, pending) : NULL;

	return !process || context_need_keys(&finisher->host->processes, process,
					     &pending->sample->record, count);
}

/* Each returns false if the sample has to wait in its stage. */
static bool (*const steps[STAGE_DONE])(const struct finisher *, struct pending_sample *) = {
	[STAGE_SELECT] = select_step,
	[STAGE_MAPPINGS] = mappings_step,
	[STAGE_RUNTIME] = frames_check_runtime,
	[STAGE_MEMORY] = memory_step,
	[STAGE_FRAMES] = frames_advance,
	[STAGE_MORE_MEMORY] = memory_step,
	[STAGE_SCRIPTS] = scripts_prepare,
	[STAGE_ASSEMBLIES] = assemblies_prepare,
	[STAGE_CONTEXT_SEARCH] = context_search_step,
	[STAGE_CONTEXT_KEYS] = context_keys_step,
	[STAGE_LABELS] = labels_step,
	[STAGE_PUBLISHED_NAME] = published_name_step,
};

static void pending_free(const struct finisher *finisher, struct pending_sample *pending)
{
	if (pending->kind_data)
		finisher->hooks->release(finisher->kind_state, pending);
	sample_destroy(pending->sample);
	space_unref(&finisher->host->mappings, pending->space);
	vector_free(&pending->mappings);
	published_name_set(&pending->published, NULL);
}

/* Returns true once the sample is in its window or dropped, and has been freed. */
static bool pending_advance(const struct finisher *finisher, struct pending_sample *pending)
{
	if (pending->parking.counter && *pending->parking.counter == pending->parking.seen)
		return false;
	pending->parking.counter = NULL;
	while (pending->stage != STAGE_DONE) {
		if (!steps[pending->stage](finisher, pending))
			return false;
		pending->stage =
			pending->verdict == VERDICT_WANTED ? pending->stage + 1 : STAGE_DONE;
	}
	aggregate(finisher, pending);
	pending_free(finisher, pending);
	return true;
}

/* Ends a sample that cannot wait any longer with what it has. */
static void pending_give_up(const struct finisher *finisher, struct pending_sample *pending)
{
	if (pending->stage <= STAGE_MAPPINGS)
		origin_check(finisher, pending);
	name_learn(finisher, pending);
	published_name_take(finisher, pending, publisher_of(finisher, pending));
	if (pending->stage == STAGE_SELECT)
		pending->verdict = verdict_give(finisher, pending);
	frames_give_up(pending);
	definitions_name_deferred(&finisher->host->runtimes.definitions);
	aggregate(finisher, pending);
	pending_free(finisher, pending);
}

/* The stack will end at the frame where the unwinder stands. */
static void stack_copy_drop(struct sample *sample)
{
	if (sample->record.stop != STOP_NEED_TABLE)
		return;
	vector_push(&sample->frames, sample->state.pc);
	sample->record.stop = STOP_BUSY;
	stack_copy_deinit(&sample->copy);
}

void finisher_take(struct finisher *finisher, struct sample *sample)
{
	struct process *process = processes_identify(&finisher->host->processes, &sample->record);
	struct pending_sample pending = { .sample = sample,
					  .space = space_ref(process->space),
					  .is_inherited =
						  process->inherited >> finisher->sampler & 1 };

	published_name_set(&pending.published, process->published);
	finisher->host->counters.samples_copied += sample->record.stop == STOP_NEED_TABLE;
	if (pending_advance(finisher, &pending))
		return;
	if (finisher->waiting_memory > finisher->waiting_limit)
		return pending_give_up(finisher, &pending);
	/* Rather than the whole sample, its copy goes: then it still gets its leaf's name. */
	if (finisher->waiting_memory > finisher->waiting_limit / 8 * 7) {
		stack_copy_drop(sample);
		pending.parking.counter = NULL;
	}
	pending.has_waited = true;
	processes_list_ancestors(&finisher->host->processes, sample->record.pid, pending.ancestors,
				 OPENER_RELATIVES);
	pending.memory = sample_memory(sample);
	finisher->waiting_memory += pending.memory;
	vector_push(&finisher->waiting, pending);
}

/* Those that are left now have larger shares of their stack copies. */
static void waiting_memory_recount(struct finisher *finisher)
{
	finisher->waiting_memory = 0;
	vector_foreach(pending, &finisher->waiting) {
		pending->memory = sample_memory(pending->sample);
		finisher->waiting_memory += pending->memory;
	}
}

void finisher_advance(struct finisher *finisher, uint64_t oldest)
{
	size_t kept = 0;

	vector_foreach(pending, &finisher->waiting) {
		bool is_late = pending->sample->record.header.time < oldest;

		finisher->waiting_memory -= pending->memory;
		if (pending_advance(finisher, pending))
			continue;
		if (is_late) {
			pending_give_up(finisher, pending);
			continue;
		}
		finisher->waiting_memory += pending->memory;
		finisher->waiting.items[kept++] = *pending;
	}
	if (kept == finisher->waiting.count)
		return;
	finisher->waiting.count = kept;
	waiting_memory_recount(finisher);
}

void finisher_deinit(struct finisher *finisher)
{
	vector_foreach(pending, &finisher->waiting)
		pending_free(finisher, pending);
	vector_free(&finisher->waiting);
}

uint64_t finisher_settled_time(const struct finisher *finisher)
{
	uint64_t time = finisher->host->horizon;

	vector_foreach(pending, &finisher->waiting)
		time = MIN(time, pending->sample->record.header.time - 1);
	return time;
}

bool finisher_has_sample_of(const struct finisher *finisher, uint32_t pid)
{
	vector_foreach(pending, &finisher->waiting)
		if (pending->sample->record.pid == pid)
			return true;
	return false;
}

size_t finisher_count_waiting(const struct finisher *finisher, uint64_t time)
{
	size_t count = 0;

	while (count < finisher->waiting.count &&
	       finisher->waiting.items[count].sample->record.header.time < time)
		count++;
	return count;
}
