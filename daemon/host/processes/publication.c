#include "daemon/host/processes/publication.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define IDLE_LIFE (10 * MINUTE)
#define CROWDED_IDLE_LIFE (2 * SECOND)

void process_queue(struct processes *processes, struct process *process)
{
	if (!process->is_queued)
		vector_push(&processes->queue, process->pid);
	process->is_queued = true;
}

void process_watch(struct processes *processes, struct process *process)
{
	if (!process->is_watched)
		vector_push(&processes->watched, process->pid);
	process->is_watched = true;
}

bool publications_are_crowded(const struct processes *processes)
{
	return processes->published > processes->maps->max_processes / 4 * 3UL;
}

void publication_release(struct processes *processes, struct publication *publication)
{
	arena_release(&processes->tables->arena, &publication->regions);
	vector_foreach(file, &publication->files)
		file_unref(*file);
	vector_free(&publication->files);
}

void process_unpublish(struct processes *processes, struct process *process)
{
	if (!process->publication)
		return;
	bpf_map_delete_elem(processes->maps->fds[MAP_PROCESSES], &process->pid);
	publication_release(processes, process->publication);
	free(TAKE_PTR(process->publication));
	processes->published--;
}

/* What is excluded stays ignored. */
static void process_rejudge(struct processes *processes, struct process *process)
{
	process->rejudge_at = 0;
	for (uint32_t sampler = 0; process->publication && sampler < MAX_SAMPLERS; sampler++)
		if ((process->publication->entry.ignored >> sampler * IGNORED_BITS &
		     IGNORED_MASK) == IGNORED_UNLESS_CHOSEN)
			process_stop_ignoring(processes, process, sampler);
}

void process_expire_publication(struct processes *processes, struct process *process, uint64_t now)
{
	bool crowded = publications_are_crowded(processes);

	if (process->rejudge_at && process->rejudge_at <= now)
		process_rejudge(processes, process);
	if (process->publication &&
	    (process->publication->expires < now ||
	     process->last_seen + (crowded ? CROWDED_IDLE_LIFE : IDLE_LIFE) < now))
		process_unpublish(processes, process);
}

struct publication *publication_of(struct processes *processes, struct process *process)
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

void publication_store(struct processes *processes, struct process *process)
{
	if (bpf_map_update_elem(processes->maps->fds[MAP_PROCESSES], &process->pid,
				&process->publication->entry, BPF_ANY))
		process_unpublish(processes, process);
}

void process_ignore(struct processes *processes, struct process *process, uint32_t sampler,
		    const struct sample_record *record, enum ignored why)
{
	struct publication *publication = publication_of(processes, process);
	struct process_entry entry;

	if (!publication)
		return;
	entry = publication->entry;
	/* What other samplers have said was of another name, or of other cgroups. */
	if (entry.cgroups != record->cgroups ||
	    memcmp(&entry.comm, &record->comm, sizeof(entry.comm)) != 0)
		entry.ignored = 0;
	entry.ignored &= ~(IGNORED_MASK << sampler * IGNORED_BITS);
	entry.ignored |= why << sampler * IGNORED_BITS;
	entry.comm = record->comm;
	entry.cgroups = record->cgroups;
	if (memcmp(&entry, &publication->entry, sizeof(entry)) == 0)
		return;
	publication->entry = entry;
	publication_store(processes, process);
}

void process_ignore_until(struct processes *processes, struct process *process, uint64_t time)
{
	process_watch(processes, process);
	process->rejudge_at = MIN(process->rejudge_at ?: NEVER, MAX(time, 1));
}

void process_stop_ignoring(struct processes *processes, struct process *process, uint32_t sampler)
{
	uint32_t mask = IGNORED_MASK << sampler * IGNORED_BITS;

	if (!process->publication || !(process->publication->entry.ignored & mask))
		return;
	process->publication->entry.ignored &= ~mask;
	publication_store(processes, process);
}

bool process_has_published(const struct processes *processes, const struct process *process,
			   uint64_t start, uint64_t end)
{
	const struct publication *publication = process->publication;

	if (!publication || !publication->entry.generation)
		return false;
	if (end - start == 1)
		return region_lookup(&processes->tables->arena.source, publication->entry.regions,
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
		if ((*file)->table.state == TABLE_EVICTED)
			return true;
	return false;
}

void processes_unpublish_evicted(struct processes *processes)
{
	struct process *process;

	hashmap_foreach(process, &processes->by_pid)
		if (process->publication && leads_to_evicted(process->publication))
			process_unpublish(processes, process);
}
