#include "daemon/kinds/walk.h"

#include "base/clock.h"
#include "daemon/host/files/debug.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/contexts.h"
#include "daemon/host/processes/program_labels.h"
#include "daemon/host/processes/publish.h"
#include "daemon/host/processes/scans.h"
#include "daemon/kinds/interpreted.h"
#include "daemon/window/locations.h"
#include "daemon/kinds/wall/peek.h"
#include "daemon/kinds/stack_copy.h"

/* After an exec record, the executable's mapping follows within this time. */
#define EXEC_TIMEOUT (100 * MILLISECOND)

#define WITHHELD_NAME "[withheld]"

struct walk walk_begin(const struct walker *walker, struct sample *sample)
{
	struct process *process = processes_identify(walker->processes, &sample->record);

	walker->processes->files->counters->samples_copied +=
		sample->record.stop == STOP_NEED_TABLE;
	return (struct walk){ .sample = sample,
			      .space = space_ref(process->space),
			      .inherited = process->inherited,
			      .is_runtime_checked =
				      sample->is_sleeper && !sample->interpreted_end.stop,
			      .memory = sample_memory(sample) };
}

static void walk_free(struct walker *walker, struct walk *walk)
{
	peek_release(walker, walk);
	sample_destroy(walk->sample);
	space_unref(walker->processes->files, walk->space);
	vector_free(&walk->mappings);
}

/* The sample's process, if it is still the same program. */
static struct process *process_of(const struct walker *walker, const struct walk *walk)
{
	struct process *process = processes_find(walker->processes, walk->sample->record.pid);

	return process && process->space->origin == walk->space->origin ? process : NULL;
}

static struct cgroup_set *cgroups_of(const struct walker *walker, const struct walk *walk)
{
	struct cgroups *cgroups = &walker->processes->cgroups;
	struct cgroup_set *set = cgroups_find(cgroups, walk->sample->record.cgroups);

	if (set && !set->verdict)
		cgroups_set_verdict(cgroups, set,
				    selection_judge_cgroups(walker->processes->selection, set));
	if (set)
		set->last_used = MAX(set->last_used, walk->sample->record.header.time);
	return set;
}

/* If an exec may be among the records lost since the sample, a later scan says nothing of it. */
static void origin_check(const struct walker *walker, struct walk *walk)
{
	struct files *files = walker->processes->files;
	const struct origin *origin = walk->space->origin;

	if (walk->has_used_space || !origin_was_in_gap(origin, walk->sample->record.header.time) ||
	    origin_kept_executable(origin))
		return;
	space_unref(files, walk->space);
	walk->space = space_create(files, 0, false, 0);
	walk->space->origin->backoff.retry_at = NEVER;
	walk->space->origin->command.backoff.retry_at = NEVER;
}

/* Returns false while more may yet be learnt of the program. */
static bool origin_settle(const struct walker *walker, const struct walk *walk)
{
	const struct sample_record *record = &walk->sample->record;
	struct origin *origin = walk->space->origin;

	if (record->flags & SAMPLE_KERNEL_THREAD || origin->executable)
		return true;
	if (origin->is_known)
		return walker->horizon > record->header.time + EXEC_TIMEOUT;
	return scans_read_maps(walker->processes, origin, record);
}

static const struct labelling *labels_of(const struct walker *walker, const struct walk *walk)
{
	const struct sample_record *record = &walk->sample->record;

	return program_labels(walker->processes, walk->space->origin, cgroups_of(walker, walk),
			      record->comm, record->flags & SAMPLE_KERNEL_THREAD);
}

static bool labels_prepare(const struct walker *walker, const struct walk *walk)
{
	return program_labels_prepare(walker->processes, walk->space->origin,
				      cgroups_of(walker, walk), &walk->sample->record);
}

static enum ignored judge(const struct walker *walker, const struct walk *walk)
{
	const struct selection *selection = walker->processes->selection;
	const struct sample_record *record = &walk->sample->record;
	const struct cgroup_set *set = cgroups_of(walker, walk);
	struct subject subject = { record->comm.text, walk->space->origin->executable, NULL };

	if (selection_needs_service(selection))
		subject.service = labels_of(walker, walk)->service;
	if ((set && set->verdict == CGROUP_EXCLUDED) ||
	    criteria_match_names(&selection->excluded, &subject))
		return IGNORED_ALWAYS;
	if (selection_is_everything(selection) || record->flags & SAMPLE_CHOSEN ||
	    walk->inherited || (set && set->verdict == CGROUP_CHOSEN) ||
	    criteria_match_names(&selection->wanted, &subject))
		return IGNORED_NOT;
	return IGNORED_UNLESS_CHOSEN;
}

static bool judgement_is_final(const struct walker *walker, const struct walk *walk)
{
	const struct selection *selection = walker->processes->selection;
	const struct origin *origin = walk->space->origin;

	/* The ring had no room for them. */
	if (!cgroups_of(walker, walk))
		return false;
	if (walk->sample->record.flags & SAMPLE_KERNEL_THREAD ||
	    !selection_needs_executable(selection))
		return true;
	return selection_needs_service(selection) ?
		       program_labels_are_final(walker->processes, origin,
						cgroups_of(walker, walk)) :
		       origin->executable != NULL;
}

/* Whether an exclusion that does not fit the sample might, if all were known of its process. */
static bool may_be_excluded(const struct walker *walker, const struct walk *walk)
{
	const struct criteria *excluded = &walker->processes->selection->excluded;
	const struct sample_record *record = &walk->sample->record;
	const struct cgroup_set *set = cgroups_of(walker, walk);
	const struct origin *origin = walk->space->origin;

	if ((!set || set->is_cut) &&
	    (excluded->cgroups.count || excluded->units.count || excluded->services.count))
		return true;
	if (record->flags & SAMPLE_KERNEL_THREAD)
		return false;
	return (excluded->executables.count && !origin->executable) ||
	       (excluded->services.count &&
		program_service_may_match(walker->processes, origin, set, record->comm,
					  &excluded->services));
}

static enum walk_verdict walk_judge(const struct walker *walker, const struct walk *walk)
{
	const struct sample_record *record = &walk->sample->record;
	struct process *process = process_of(walker, walk);
	enum ignored ignored = judge(walker, walk);

	if (ignored && process && !(record->flags & SAMPLE_IN_EXEC) &&
	    judgement_is_final(walker, walk))
		process_ignore(walker->processes, process, record, ignored);
	if (ignored)
		return VERDICT_UNWANTED;
	return may_be_excluded(walker, walk) ? VERDICT_WITHHELD : VERDICT_WANTED;
}

static struct mapping_route route_to(const struct walker *walker, const struct walk *walk,
				     const struct span *span)
{
	const struct sample_record *record = &walk->sample->record;
	const struct file *file = span->mapping->file;
	struct mapping_route route = { .root.tid = record->tid,
				       .start = span->start,
				       .end = span->end,
				       .time = record->header.time,
				       .pid = record->pid };

	if (!file || file->fd < 0 || debug_is_due(walker->processes->files, file, route.time))
		processes_list_ancestors(walker->processes, record->pid, route.root.relatives,
					 OPENER_RELATIVES);
	return route;
}

/* Keeps the frames that have been checked. */
static void walk_cut(struct walk *walk, enum stop stop)
{
	walk->sample->frames.count = walk->sample->record.kernel_depth + walk->mappings.count;
	walk->sample->record.stop = stop;
}

/* Only a leaf is sure to be code; a return address in no mapping may be any number. */
static void walk_cut_at_unknown(struct walk *walk, uint64_t pc, enum stop stop)
{
	walk_cut(walk, stop);
	if (walk->mappings.count)
		return;
	vector_push(&walk->sample->frames, pc);
	vector_push(&walk->mappings, NULL);
}

static void unmapped_meet(const struct walker *walker, struct walk *walk, uint64_t pc)
{
	const struct sample_record *record = &walk->sample->record;
	const struct origin *origin = walk->space->origin;
	bool is_known = origin->is_known && !origin_was_in_gap(origin, record->header.time);

	if (is_known && !walk->mappings.count)
		processes_rescan(walker->processes, record->pid, origin);
	walk_cut_at_unknown(walk, pc, is_known ? STOP_UNMAPPED : STOP_PROCESS_UNKNOWN);
}

/* Takes the frame where the walk stands, and then one step from it. */
static void walk_step(const struct walker *walker, struct walk *walk, const struct mapping *mapping)
{
	struct sample *sample = walk->sample;
	struct page_region region;
	struct unwind_rule rule;
	enum stop stop;

	if ((walk->attachment.number || sample->is_sleeper) &&
	    sample->stack_pointers.count + 1 == walk->mappings.count)
		vector_push(&sample->stack_pointers, sample->state.registers[ARCH_SP]);
	vector_push(&sample->frames, sample->state.pc);
	mapping_region(mapping, &region);
	attachment_describe_jit(&walk->attachment, &region);
	rule = arena_rule(&walker->processes->files->arena, &region, sample->state.pc);
	stop = stack_copy_step(sample, walk->space, &rule);
	if (!stop && walk->mappings.count == MAX_USER_FRAMES)
		stop = STOP_TOO_DEEP;
	if (stop)
		sample->record.stop = stop;
}

static void publish_if_new(const struct walker *walker, const struct walk *walk, uint64_t pc)
{
	struct process *process = process_of(walker, walk);

	if (process && !process_has_published(walker->processes, process, pc, pc + 1))
		process_queue(walker->processes, process);
}

/* The kernel side has walked through @mapping by the rules of the code that was there before. */
static void replaced_meet(const struct walker *walker, struct walk *walk,
			  const struct mapping *mapping)
{
	struct process *process = process_of(walker, walk);

	if (process && process->publication &&
	    process->publication->entry.generation <= mapping->born)
		process_queue(walker->processes, process);
	walk_cut(walk, STOP_REPLACED);
}

/* What will name a frame has to be found while its process lives. Returns false to wait. */
static bool names_prepare(const struct walker *walker, const struct walk *walk,
			  const struct mapping *mapping, const struct mapping_route *route)
{
	struct files *files = walker->processes->files;

	if (mapping_is_jit(mapping))
		return jits_prepare(walker->jits, &walk->sample->record, walk->space);
	if (mapping->file && debug_is_due(files, mapping->file, route->time))
		debug_search_start(files, mapping->file, &route->root);
	return true;
}

static struct window *window_of(const struct walker *walker, const struct walk *walk)
{
	return walker->closing && walk->sample->record.header.time <= walker->closing_time ?
		       walker->closing :
		       walker->window;
}

static bool windows_need_file(const struct walker *walker, const struct walk *walk,
			      const struct mapping *mapping, uint64_t pc)
{
	for (size_t i = 0; i < MAX_EXTRA_WINDOWS; i++)
		if (window_is_open(walker->extras[i]) &&
		    location_needs_file(walker->extras[i], mapping, pc))
			return true;
	return location_needs_file(window_of(walker, walk), mapping, pc);
}

/* Returns false if it has to wait. */
static bool frames_advance(const struct walker *walker, struct walk *walk)
{
	struct files *files = walker->processes->files;
	struct sample *sample = walk->sample;
	const struct span *span = NULL;

	for (;;) {
		size_t next = sample->record.kernel_depth + walk->mappings.count;
		bool is_walked = next < sample->frames.count;
		uint64_t pc = is_walked ? sample->frames.items[next] : sample->state.pc;
		struct mapping_route route;

		if (!is_walked && sample->record.stop != STOP_NEED_TABLE)
			return true;
		if (!span || pc < span->start || pc >= span->end) {
			span = space_find_at(walk->space, pc, sample->record.header.time);
			if (!span) {
				unmapped_meet(walker, walk, pc);
				return true;
			}
			route = route_to(walker, walk, span);
			if (!mapping_prepare(files, span->mapping, &route) ||
			    !names_prepare(walker, walk, span->mapping, &route))
				return false;
			if (!is_walked || sample->record.stop == STOP_BUSY)
				publish_if_new(walker, walk, pc);
		}
		if (span->mapping->file && span->mapping->file->fd < 0 &&
		    windows_need_file(walker, walk, span->mapping, pc)) {
			route = route_to(walker, walk, span);
			if (mapping_reopen(files, span->mapping, &route) &&
			    !span->mapping->file->opening)
				return false;
		}
		if (!is_walked &&
		    mapping_awaits_rule(files, span->mapping, pc, sample->record.header.time))
			return false;
		vector_push(&walk->mappings, span->mapping);
		if (!is_walked)
			walk_step(walker, walk, span->mapping);
		else if (sample->record.generation &&
			 sample->record.generation <= span->mapping->born)
			replaced_meet(walker, walk, span->mapping);
	}
}

/* Returns false if it has to wait. */
static bool runtime_settle(const struct walker *walker, struct walk *walk)
{
	const struct span *span = walk->is_runtime_checked ? NULL : interpreted_span(walker, walk);
	struct mapping_route route;

	if (span) {
		route = route_to(walker, walk, span);
		if (!mapping_prepare(walker->processes->files, span->mapping, &route))
			return false;
	}
	interpreted_check(walker, walk, span);
	return true;
}

/* Returns false while the names of its attributes are being read. */
static bool context_settle(const struct walker *walker, struct walk *walk)
{
	const struct sample *sample = walk->sample;
	struct process *process = process_of(walker, walk);

	if (!process || !walker->processes->reads_labels || !walk->mappings.count)
		return true;
	if (!walk->has_looked)
		context_look(walker->processes, process, &sample->record);
	walk->has_looked = true;
	return context_need_keys(walker->processes, process, &sample->record,
				 thread_labels_keys_needed(&sample->labels));
}

static const char *attribute_name(const void *context, size_t index)
{
	return context_key(context, index);
}

static void windows_add(const struct walker *walker, const struct walk *walk,
			const struct finished_sample *finished)
{
	window_add(window_of(walker, walk), finished);
	for (size_t i = 0; i < MAX_EXTRA_WINDOWS; i++)
		if (window_is_open(walker->extras[i]) &&
		    walk->sample->record.header.time >= walker->extras[i]->started)
			window_add(walker->extras[i], finished);
}

static void walk_deliver(const struct walker *walker, struct walk *walk)
{
	_cleanup_(thread_labels_deinit) struct thread_labels thread_labels = {};
	const struct process *process =
		walk->sample->labels.count ? process_of(walker, walk) : NULL;
	_cleanup_(vector_freep) struct woven_stack woven = {};
	const struct finished_sample finished = {
		walk->sample,
		walk->mappings.items,
		&labels_of(walker, walk)->labels,
		&thread_labels,
		walk->space->origin->executable,
		jits_find(walker->jits, &walk->sample->record),
		interpreted_weave(walk, &woven) ? &woven : NULL,
		&walker->processes->runtimes->definitions,
		walk->attachment.number ? walk->attachment.file->facts.interpreter.runtime.kind :
					  RUNTIME_NONE
	};

	interpreted_learn(walker, walk);
	if (walk->sample->is_sleeper && !walk->is_confirmed)
		wall_confirm(walker->wall, walk->sample);
	if (peek_is_complete(walk))
		wall_keep(walker->wall, walk->sample);
	if (walk->sample->is_sleeper && !walk->sample->asleep && !walk->sample->queued)
		return;
	if (walk->sample->labels.count)
		thread_labels_make(&walk->sample->labels,
				   (struct attribute_names){ attribute_name,
							     process ? process->context : NULL },
				   walker->reserved_keys, &thread_labels);
	windows_add(walker, walk, &finished);
}

/* Only the weight goes into the windows, with nothing that tells whose it is. */
static void walk_withhold(const struct walker *walker, const struct walk *walk)
{
	struct sample *sample = walk->sample;
	struct sample_record *record = &sample->record;

	if (sample->is_sleeper) {
		wall_confirm(walker->wall, sample);
		if (!sample->asleep && !sample->queued)
			return;
	}
	sample->frames.count = record->kernel_depth = 0;
	record->pid = record->tid = 0;
	record->comm = record->thread_name = (union comm){ .text = WITHHELD_NAME };
	record->stop = STOP_WITHHELD;
	windows_add(walker, walk,
		    &(struct finished_sample){ .sample = sample,
					       .labels = walker->window->settings->other_labels,
					       .thread_labels = &(struct thread_labels){} });
}

static void walk_end(struct walker *walker, struct walk *walk)
{
	if (walk->verdict == VERDICT_WANTED)
		walk_deliver(walker, walk);
	else if (walk->verdict == VERDICT_WITHHELD)
		walk_withhold(walker, walk);
	walk_free(walker, walk);
}

bool walk_advance(struct walker *walker, struct walk *walk)
{
	const struct selection *selection = walker->processes->selection;
	bool has_labels;

	origin_check(walker, walk);
	/* A process that is not wanted has its mappings read only if the choice depends on them. */
	if (walk->verdict == VERDICT_PENDING) {
		has_labels = !selection_needs_service(selection) || labels_prepare(walker, walk);
		if ((selection_needs_executable(selection) && !origin_settle(walker, walk)) ||
		    !has_labels)
			return false;
		walk->verdict = walk_judge(walker, walk);
		if (walk->verdict != VERDICT_WANTED) {
			walk_end(walker, walk);
			return true;
		}
	}
	/* Both start at once, since the process may not live long. */
	has_labels = labels_prepare(walker, walk);
	if (!origin_settle(walker, walk))
		return false;
	walk->has_used_space = true;
	if (!runtime_settle(walker, walk) || !peek_advance(walker, walk) ||
	    !frames_advance(walker, walk) || !peek_advance(walker, walk) ||
	    !context_settle(walker, walk) || !has_labels)
		return false;
	walk_end(walker, walk);
	return true;
}

/* A sleeper has no copy yet, and a job may be reading it. */
void walk_trim(struct walk *walk)
{
	if (walk->sample->is_sleeper)
		return;
	sample_trim(walk->sample);
	walk->memory = sample_memory(walk->sample);
}

void walk_drop_copy(struct walk *walk)
{
	struct sample *sample = walk->sample;

	if (sample->record.stop != STOP_NEED_TABLE)
		return;
	vector_push(&sample->frames, sample->state.pc);
	sample->record.stop = STOP_BUSY;
	vector_free(&sample->chunks);
	vector_free(&sample->copy);
	walk->memory = sample_memory(sample);
}

void walk_abandon(struct walker *walker, struct walk *walk)
{
	const struct sample *sample = walk->sample;
	size_t next = sample->record.kernel_depth + walk->mappings.count;

	origin_check(walker, walk);
	if (walk->verdict == VERDICT_PENDING)
		walk->verdict = walk_judge(walker, walk);
	if (next < sample->frames.count || sample->record.stop == STOP_NEED_TABLE)
		walk_cut_at_unknown(walk, 0, STOP_BUSY);
	walk_end(walker, walk);
}
