#include "daemon/host/processes/publish.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/contexts.h"

#define IDLE_LIFE (10 * MINUTE)
#define CROWDED_IDLE_LIFE (2 * SECOND)

/*
 * Until the daemon hears that code was replaced, the kernel side walks it by the old rules and
 * those stacks are cut. Where that has just happened it may happen again, so copies go on a while.
 */
#define REPLACEMENT_QUARANTINE SECOND

/* Few processes are sampled for longer than this after their exit record. */
#define EXIT_DURATION (50 * MILLISECOND)

void process_queue(struct processes *processes, struct process *process)
{
	if (!process->is_queued)
		vector_push(&processes->queue, process->pid);
	process->is_queued = true;
}

static void contents_release(struct processes *processes, struct publication *publication)
{
	arena_release(&processes->files->arena, &publication->regions);
	vector_foreach(file, &publication->files)
		file_unref(*file);
	vector_free(&publication->files);
}

void process_unpublish(struct processes *processes, struct process *process)
{
	if (!process->publication)
		return;
	bpf_map_delete_elem(processes->maps->processes, &process->pid);
	contents_release(processes, process->publication);
	free(TAKE_PTR(process->publication));
	processes->published--;
}

void process_expire_publication(struct processes *processes, struct process *process, uint64_t now)
{
	bool crowded = processes->published > processes->maps->max_processes / 4 * 3UL;

	if (process->publication &&
	    (process->publication->expires < now ||
	     process->last_seen + (crowded ? CROWDED_IDLE_LIFE : IDLE_LIFE) < now))
		process_unpublish(processes, process);
}

/* Returns NULL if the map is full, or if no sample has said yet who the process is. */
static struct publication *publication_of(struct processes *processes, struct process *process)
{
	if (!process->publication && process->identity.start_time &&
	    processes->published < processes->maps->max_processes) {
		process->publication = NEW(struct publication);
		process->publication->entry.identity = process->identity;
		process->publication->expires = NEVER;
		processes->published++;
	}
	return process->publication;
}

static void entry_store(struct processes *processes, struct process *process)
{
	if (bpf_map_update_elem(processes->maps->processes, &process->pid,
				&process->publication->entry, BPF_ANY))
		process_unpublish(processes, process);
}

void process_ignore(struct processes *processes, struct process *process,
		    const struct sample_record *record, enum ignored why)
{
	struct publication *publication = publication_of(processes, process);
	struct process_entry entry;

	if (!publication)
		return;
	entry = publication->entry;
	entry.ignored = why;
	entry.comm = record->comm;
	entry.cgroups = record->cgroups;
	if (memcmp(&entry, &publication->entry, sizeof(entry)) == 0)
		return;
	publication->entry = entry;
	entry_store(processes, process);
}

struct attachment spans_attach(struct runtimes *runtimes, const struct span_vector *spans)
{
	vector_foreach(span, spans) {
		struct attachment found =
			runtimes_attach(runtimes, span->mapping, span->start, span->end);

		if (found.number)
			return found;
	}
	return (struct attachment){};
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
		if (last && last->end == span->start && last->kind == REGION_JIT &&
		    region.kind == REGION_JIT) {
			last->end = span->end;
			continue;
		}
		attachment_describe_jit(&attachment, &region);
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
	*publication = (struct publication){ .entry = old.entry, .expires = NEVER };
	regions_list(processes, process->space, publication, &regions);
	if (publication->entry.labels.kind == LABELS_OPENTELEMETRY)
		context_read_early(processes, process);
	if (arena_store_regions(&processes->files->arena, &regions, &publication->regions) == 0) {
		publication->entry.generation = ++processes->generation;
		publication->entry.regions = publication->regions.root.page;
		entry_store(processes, process);
	} else {
		process_unpublish(processes, process);
	}
	contents_release(processes, &old);
}

/* One whose main thread has exited is gone, unless it has been sampled since. */
static bool is_gone(const struct process *process)
{
	return process->exited && process->last_seen <= process->exited + EXIT_DURATION;
}

/* Until the scan, which publishes it again, what the kernel side has is the best guess. */
static bool awaits_recheck(const struct origin *origin)
{
	return origin->recheck.former.count && !origin->backoff.retry_at;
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

bool process_has_published(const struct processes *processes, const struct process *process,
			   uint64_t start, uint64_t end)
{
	const struct publication *publication = process->publication;

	if (!publication || !publication->entry.generation)
		return false;
	if (end - start == 1)
		return region_lookup(&processes->files->arena.source, publication->entry.regions,
				     start);
	vector_foreach(number, &publication->regions.pages) {
		const struct page_region *regions = processes->maps->pages[*number].regions;

		for (size_t i = 0; i < PAGE_REGIONS; i++)
			if (regions[i].kind != REGION_DIRECTORY && regions[i].start < end &&
			    regions[i].end > start)
				return true;
	}
	return false;
}

static bool leads_to_evicted(const struct publication *publication)
{
	vector_foreach(file, &publication->files)
		if ((*file)->was_evicted)
			return true;
	return false;
}

void processes_unpublish_evicted(void *context)
{
	struct processes *processes = context;
	struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		if (process->publication && leads_to_evicted(process->publication))
			process_unpublish(processes, process);
}
