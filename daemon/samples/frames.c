#include "daemon/samples/frames.h"

#include "daemon/host/processes/publication.h"
#include "daemon/samples/interpreted.h"
#include "daemon/samples/stack_copy.h"
#include "daemon/window/locations.h"

#define LOWEST_MAPPING (64 * KIB)

/* For one sample. A frame may hold thousands of pointers to functions. */
#define MAX_GUESSES 256

static struct mapping_route route_to(const struct finisher *finisher,
				     const struct pending_sample *pending, const struct span *span)
{
	const struct sample_record *record = &pending->sample->record;
	const struct file *file = span->mapping->file;
	struct mapping_route route = { .root.tid = record->tid,
				       .start = span->start,
				       .end = span->end,
				       .time = record->header.time,
				       .pid = record->pid };

	if (!file || !file_is_open(file) ||
	    debug_is_due(&finisher->host->debug_finder, file, route.time))
		processes_list_ancestors(&finisher->host->processes, record->pid,
					 route.root.relatives, OPENER_RELATIVES);
	/* A process that has ended is forgotten, and so is its parent, while its samples may wait.
	 */
	for (size_t i = 0; i < OPENER_RELATIVES; i++)
		route.root.relatives[i] = pending->ancestors[i] ?: route.root.relatives[i];
	return route;
}

/* Keeps the frames that have been checked. */
static void frames_cut(struct pending_sample *pending, enum stop stop)
{
	pending->sample->frames.count =
		pending->sample->record.kernel_depth + pending->mappings.count;
	pending->sample->record.stop = stop;
}

/* Only a leaf is sure to be code; a return address in no mapping may be any number. */
static void frames_cut_at_unknown(struct pending_sample *pending, uint64_t pc, enum stop stop)
{
	frames_cut(pending, stop);
	if (pending->mappings.count)
		return;
	vector_push(&pending->sample->frames, pc);
	vector_push(&pending->mappings, NULL);
}

static void unmapped_meet(const struct finisher *finisher, struct pending_sample *pending,
			  uint64_t pc)
{
	const struct sample_record *record = &pending->sample->record;
	const struct origin *origin = pending->space->origin;
	bool is_known = origin->is_known && !origin_was_in_gap(origin, record->header.time);

	if (is_known && !pending->mappings.count)
		processes_rescan(&finisher->host->processes, record->pid, origin);
	frames_cut_at_unknown(pending, pc, is_known ? STOP_UNMAPPED : STOP_PROCESS_UNKNOWN);
}

/* Adds the frame where the unwinder stands, and then steps to its caller. */
static void frame_unwind(const struct finisher *finisher, struct pending_sample *pending,
			 const struct mapping *mapping)
{
	struct sample *sample = pending->sample;
	struct page_region region;
	struct unwind_rule rule;
	enum stop stop;

	if ((pending->attachment.number || sample->is_sleeper) &&
	    sample->stack_pointers.count + 1 == pending->mappings.count)
		vector_push(&sample->stack_pointers, sample->state.registers[ARCH_SP]);
	vector_push(&sample->frames, sample->state.pc);
	mapping_region(mapping, &region);
	attachment_describe_jit(&pending->attachment, mapping, &region);
	rule = arena_rule(&finisher->host->tables.arena, &region, sample->state.pc);
	if (rule_is_unread(&rule))
		rule = RULE_STOPPING(mapping->file->table.failure);
	stop = interpreted_takes(pending, mapping, sample->state.pc,
				 sample->state.registers[ARCH_SP]) ?
		       interpreted_cross(pending) :
		       stack_copy_step(sample, pending->space, &rule);
	if (!stop && pending->mappings.count == MAX_USER_FRAMES)
		stop = STOP_TOO_DEEP;
	if (stop)
		sample->record.stop = stop;
}

static void publish_if_new(const struct finisher *finisher, const struct pending_sample *pending,
			   const struct mapping *mapping, uint64_t pc)
{
	struct process *process = pending_process(finisher, pending);

	if (process && (!process_has_published(&finisher->host->processes, process, pc, pc + 1) ||
			(mapping->file && mapping->file->table.tree.pages.count &&
			 mapping->file->table.tree.serial > process->publication->last_table)))
		process_queue(&finisher->host->processes, process);
}

/* The kernel side has walked through @mapping by the rules of the code that was there before. */
static void replaced_meet(const struct finisher *finisher, struct pending_sample *pending,
			  const struct mapping *mapping)
{
	struct process *process = pending_process(finisher, pending);

	if (process && process->publication &&
	    process->publication->entry.generation <= mapping->born)
		process_queue(&finisher->host->processes, process);
	frames_cut(pending, STOP_REPLACED);
}

/* What will name a frame has to be found while its process lives. Returns false to wait. */
static bool names_prepare(const struct finisher *finisher, const struct pending_sample *pending,
			  const struct span *span, const struct mapping_route *route)
{
	struct debug_finder *finder = &finisher->host->debug_finder;
	const struct interpreted_end *end = &pending->sample->interpreted_end;
	const struct mapping *mapping = span->mapping;

	if (pending->attachment.number && span->start < end->code_start + end->code_size &&
	    span->end > end->code_start)
		return true;
	if (mapping_is_jit(mapping))
		return interpreted_takes_generated(pending) ||
		       jits_prepare(&finisher->host->jits, &pending->sample->record,
				    pending->space);
	if (mapping->file && debug_is_due(finder, mapping->file, route->time))
		debug_search_start(finder, mapping->file, &route->root);
	return true;
}

static bool windows_need_file(const struct finisher *finisher, const struct pending_sample *pending,
			      const struct mapping *mapping, uint64_t pc)
{
	for (size_t i = FIRST_EXTRA_WINDOW; i < FINISHER_WINDOWS; i++)
		if (window_is_open(finisher->windows[i]) &&
		    location_needs_file(finisher->windows[i], mapping, pc))
			return true;
	return location_needs_file(pending_target(finisher, pending), mapping, pc);
}

/* Returns false, after parking the sample if a reader is at the file's table, or is due. */
static bool table_await(struct pending_sample *pending, const struct mapping *mapping)
{
	if (mapping->file && (mapping->file->table.is_loading || mapping->file->table.wanted.count))
		pending_park(pending, &mapping->file->table.loads_ended);
	return false;
}

/* Returns false to wait for the span's file. */
static bool span_prepare(const struct finisher *finisher, struct pending_sample *pending,
			 const struct span *span, const struct mapping_route *route)
{
	if (mapping_prepare(&finisher->host->tables, span->mapping, route))
		return true;
	if (span->mapping->source)
		runtimes_suspect(&finisher->host->runtimes, span->mapping->source->path);
	return table_await(pending, span->mapping);
}

/* Reads the files whose names are those of runtimes. Returns false to wait. */
static bool runtime_files_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct process *process;

	space_list(pending->space, &spans);
	vector_foreach(span, &spans) {
		struct mapping_route route;

		if (!span->mapping->source || !runtime_by_file_name(span->mapping->source->path))
			continue;
		route = route_to(finisher, pending, span);
		if (!span_prepare(finisher, pending, span, &route))
			return false;
		process = pending_process(finisher, pending);
		if (process && process->publication && !process->publication->entry.runtime)
			process_queue(&finisher->host->processes, process);
	}
	return true;
}

/*
 * A walk through generated code may never come to the file of the runtime that made it, and may
 * need that runtime's walker to go on. Returns false to wait.
 */
static bool generated_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	struct origin *origin = pending->space->origin;

	origin->memory_code.has_run = true;
	if (pending->attachment.number)
		return true;
	origin->has_read_runtime =
		origin->has_read_runtime || runtime_files_prepare(finisher, pending);
	return origin->has_read_runtime &&
	       (!finisher->hooks->read_memory ||
		finisher->hooks->read_memory(finisher->kind_state, pending));
}

/* Opens what a later frame may need, since the process may be gone by the time that it does. */
static void span_prefetch(const struct finisher *finisher, const struct pending_sample *pending,
			  const struct span *span)
{
	struct mapping_route route = route_to(finisher, pending, span);

	if (mapping_is_jit(span->mapping))
		names_prepare(finisher, pending, span, &route);
	else
		mapping_bind(&finisher->host->mappings, span->mapping, &route);
}

/* Returns how many words of the chunk point into files. */
static size_t chunk_prefetch(const struct finisher *finisher, const struct pending_sample *pending,
			     const struct stack_chunk *chunk)
{
	const struct span *span = NULL;
	size_t count = 0;

	for (uint64_t at = -chunk->address % 8; at + 8 <= chunk->size; at += 8) {
		uint64_t word;

		memcpy(&word, chunk->bytes + at, sizeof(word));
		word = arch_code_address(word);
		if (word < LOWEST_MAPPING)
			continue;
		if (!span || word < span->start || word >= span->end) {
			const struct span *found = space_find(pending->space, word);

			if (!found)
				continue;
			span = found;
			if (!span->mapping->file)
				span_prefetch(finisher, pending, span);
		}
		if (!span->mapping->file ||
		    (pending->attachment.number && mapping_has_builtin(span->mapping, word)))
			continue;
		mapping_guess_rule(&finisher->host->tables, span->mapping, word - 1);
		count++;
	}
	return count;
}

/*
 * Each word of the stack copy that points at code may be a caller. Asking for all of their rules at
 * once takes one reader, where the walk would take one for each frame.
 */
static void callers_prefetch(const struct finisher *finisher, const struct pending_sample *pending,
			     const struct file *awaited)
{
	size_t guesses = 0;

	vector_foreach(chunk, &pending->sample->copy) {
		if (guesses >= MAX_GUESSES || !awaited->table.wanted.count)
			return;
		if ((*chunk)->scanned_for == awaited->serial)
			continue;
		(*chunk)->scanned_for = awaited->serial;
		guesses += chunk_prefetch(finisher, pending, *chunk);
	}
}

bool frames_advance(const struct finisher *finisher, struct pending_sample *pending)
{
	struct host *host = finisher->host;
	struct sample *sample = pending->sample;
	const struct span *span = NULL;
	struct mapping_route route = {};

	vector_reserve(&pending->mappings, sample->frames.count - sample->record.kernel_depth);
	for (;;) {
		size_t next = sample->record.kernel_depth + pending->mappings.count;
		bool is_walked = next < sample->frames.count;
		uint64_t pc = is_walked ? sample->frames.items[next] : sample->state.pc;

		if (!is_walked && sample->record.stop != STOP_NEED_TABLE)
			return true;
		if (!span || pc < span->start || pc >= span->end) {
			span = space_find_at(pending->space, pc, sample->record.header.time);
			if (!span) {
				unmapped_meet(finisher, pending, pc);
				return true;
			}
			route = route_to(finisher, pending, span);
			if (!span_prepare(finisher, pending, span, &route) ||
			    (mapping_is_jit(span->mapping) &&
			     !generated_prepare(finisher, pending)))
				return false;
			if (!names_prepare(finisher, pending, span, &route))
				return false;
			if (!is_walked || sample->record.stop == STOP_BUSY)
				publish_if_new(finisher, pending, span->mapping, pc);
		}
		if (span->mapping->file && !file_is_open(span->mapping->file) &&
		    windows_need_file(finisher, pending, span->mapping, pc)) {
			route = route_to(finisher, pending, span);
			if (mapping_reopen(&host->mappings, span->mapping, &route) &&
			    !span->mapping->file->descriptor.is_opening)
				return false;
		}
		if (!is_walked && sample->is_sleeper && mapping_has_builtin(span->mapping, pc) &&
		    !generated_prepare(finisher, pending))
			return false;
		if (!is_walked &&
		    !interpreted_takes(pending, span->mapping, pc,
				       sample->state.registers[ARCH_SP]) &&
		    !mapping_prepare_rule(&host->tables, span->mapping, &route, pc)) {
			callers_prefetch(finisher, pending, span->mapping->file);
			return table_await(pending, span->mapping);
		}
		vector_push(&pending->mappings, span->mapping);
		if (!is_walked)
			frame_unwind(finisher, pending, span->mapping);
		else if (sample->record.generation &&
			 sample->record.generation <= span->mapping->born)
			replaced_meet(finisher, pending, span->mapping);
	}
}

bool frames_check_runtime(const struct finisher *finisher, struct pending_sample *pending)
{
	const struct span *span = interpreted_span(finisher, pending);
	struct mapping_route route;

	if (!span)
		return true;
	route = route_to(finisher, pending, span);
	if (!span_prepare(finisher, pending, span, &route))
		return false;
	interpreted_check(finisher, pending, span);
	return true;
}

void frames_give_up(struct pending_sample *pending)
{
	const struct sample *sample = pending->sample;
	size_t next = sample->record.kernel_depth + pending->mappings.count;

	if (next < sample->frames.count || sample->record.stop == STOP_NEED_TABLE)
		frames_cut_at_unknown(pending, 0, STOP_BUSY);
}
