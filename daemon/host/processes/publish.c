#include "daemon/host/processes/publish.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/context_search.h"

/*
 * Until the daemon hears that code was replaced, the kernel side unwinds it by the old rules, and
 * those stacks are cut. A range that has just been replaced may be replaced again, so it stays
 * unpublished for this long.
 */
#define REPLACEMENT_QUARANTINE SECOND

/* Few processes are sampled for longer than this after their exit record. */
#define EXIT_DURATION (50 * MILLISECOND)

struct attachment spans_attach(struct runtimes *runtimes, const struct span_vector *spans)
{
	struct attachment first = {};

	vector_foreach(span, spans) {
		struct attachment found =
			runtimes_attach(runtimes, span->mapping, span->start, span->end);

		if (!first.number)
			first = found;
		else if (found.number && found.number != first.number)
			runtimes_report_second(runtimes, &first, &found);
	}
	return first;
}

static void regions_list(struct processes *processes, const struct space *space,
			 struct publication *publication, struct region_vector *regions)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct attachment attachment;
	uint64_t now = clock_now();

	space_list(space, &spans);
	attachment = spans_attach(processes->runtimes, &spans);
	publication->entry.runtime = attachment.number;
	publication->entry.runtime_base = attachment.base;
	if (processes->reads_labels)
		publication->entry.labels = spans_label_source(&spans);
	vector_foreach(span, &spans) {
		const struct mapping *mapping = span->mapping;
		struct page_region region, *last = regions->count ? vector_last(regions) : NULL;
		uint64_t until = mapping_region(mapping, &region);

		if (until < now ||
		    (mapping->replaces && mapping->time + REPLACEMENT_QUARANTINE > now))
			continue;
		publication->expires = MIN(publication->expires, until);
		attachment_describe_jit(&attachment, mapping, &region);
		if (last && last->end == span->start && last->kind == REGION_JIT &&
		    region.kind == REGION_JIT && last->root.page == region.root.page) {
			last->end = span->end;
			continue;
		}
		region.start = span->start;
		region.end = span->end;
		vector_push(regions, region);
		if (region.kind == REGION_TABLE)
			vector_push(&publication->files, file_ref(mapping->file));
	}
}

static void process_publish(struct processes *processes, struct process *process)
{
	_cleanup_(vector_freep) struct region_vector regions = {};
	struct publication *publication = publication_of(processes, process), old;

	if (!publication)
		return;
	old = *publication;
	*publication = (struct publication){ .entry = old.entry,
					     .expires = NEVER,
					     .last_table = processes->tables->arena.tables_stored };
	regions_list(processes, process->space, publication, &regions);
	if (publication->expires != NEVER)
		process_watch(processes, process);
	if (publication->entry.labels.kind == LABELS_OPENTELEMETRY)
		context_read_early(processes, process);
	if (arena_store_regions(&processes->tables->arena, &regions, &publication->regions) == 0) {
		publication->entry.generation = ++processes->generation;
		publication->entry.regions = publication->regions.root.page;
		publication_store(processes, process);
	} else {
		process_unpublish(processes, process);
	}
	publication_release(processes, &old);
}

/* A process whose main thread has exited is gone, unless it has been sampled since. */
static bool is_gone(const struct process *process)
{
	return process->exited && process->last_seen <= process->exited + EXIT_DURATION;
}

/* After lost records, the published mappings stay as the best guess until a scan has run. */
static bool awaits_recheck(const struct origin *origin)
{
	return origin->recheck.former.count && !origin->backoff.retry_at;
}

static bool leads_to_outdated(const struct publication *publication)
{
	vector_foreach(file, &publication->files)
		if ((*file)->table.tree.outdated.count &&
		    (*file)->table.tree.serial > publication->last_table)
			return true;
	return false;
}

void processes_publish_outdated(struct processes *processes)
{
	struct process *process;

	hashmap_foreach(process, &processes->by_pid) {
		if (!process->publication || !leads_to_outdated(process->publication))
			continue;
		if (is_gone(process) || awaits_recheck(process->space->origin))
			process_unpublish(processes, process);
		else
			process_publish(processes, process);
	}
}

void processes_publish(struct processes *processes)
{
	vector_foreach(pid, &processes->queue) {
		struct process *process = processes_find(processes, *pid);

		if (!process || !process->is_queued)
			continue;
		process->is_queued = false;
		if (is_gone(process))
			process_unpublish(processes, process);
		else if (!awaits_recheck(process->space->origin))
			process_publish(processes, process);
	}
	processes->queue.count = 0;
}
