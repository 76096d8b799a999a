#include "daemon/kinds/heap/tables.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/cleanup.h"

#define BATCH 512

/* Returns how many entries it has read. *@place is 0 at first, and *@is_done is set at the end. */
static uint32_t batch_read(int map, uint64_t *place, void *keys, void *entries, bool *is_done)
{
	uint32_t count = BATCH;
	int err = bpf_map_lookup_batch(map, *place ? place : NULL, place, keys, entries, &count,
				       NULL);

	*is_done = err;
	return !err || err == -ENOENT ? count : 0;
}

static int process_compare(const void *a, const void *b)
{
	return COMPARE(((const struct heap_process *)a)->key,
		       ((const struct heap_process *)b)->key);
}

static void processes_read(const struct sampler_maps *maps, struct heap_tables *tables)
{
	struct heap_entry entries[BATCH];
	uint64_t keys[BATCH], place = 0;

	for (bool is_done = false; !is_done;) {
		uint32_t count = batch_read(maps->heaps, &place, keys, entries, &is_done);

		for (uint32_t i = 0; i < count; i++) {
			entries[i].started += maps->clock_offset;
			entries[i].ended += maps->clock_offset;
			vector_push(&tables->processes,
				    (struct heap_process){ .key = keys[i], .entry = entries[i] });
			vector_push(&tables->live, (struct live_bytes){ { keys[i], 0 },
									entries[i].rest,
									entries[i].started });
		}
	}
	vector_sort(&tables->processes, process_compare);
}

static void allocations_read(const struct sampler_maps *maps, struct live_bytes_list *live)
{
	struct allocation_entry entries[BATCH];
	struct allocation_key keys[BATCH];
	uint64_t place = 0;

	for (bool is_done = false; !is_done;) {
		uint32_t count =
			batch_read(maps->live_allocations, &place, keys, entries, &is_done);

		for (uint32_t i = 0; i < count; i++)
			vector_push(live,
				    (struct live_bytes){ keys[i], entries[i].amount,
							 entries[i].time + maps->clock_offset });
	}
	vector_sort(live, allocation_key_compare);
}

static void allocation_remove(const struct sampler_maps *maps, const struct allocation_key *key)
{
	if (!bpf_map_delete_elem(maps->live_allocations, key))
		__atomic_fetch_sub(&maps->variables->heap_status.held, 1, __ATOMIC_RELAXED);
}

/* Processes come first, so that the allocations of one that has ended are complete. */
void heap_tables_read(const struct sampler_maps *maps, struct heap_tables *ret)
{
	struct heap_entry entry;
	size_t number = 0;

	processes_read(maps, ret);
	allocations_read(maps, &ret->live);
	vector_foreach(live_bytes, &ret->live) {
		struct heap_process *process = number ? &ret->processes.items[number - 1] : NULL;

		if (!live_bytes->key.serial) {
			process = &ret->processes.items[number++];
			process->first_entry = live_bytes - ret->live.items;
		}
		if (process && process->key == live_bytes->key.process)
			process->entry_count++;
		else if (bpf_map_lookup_elem(maps->heaps, &live_bytes->key.process, &entry) ==
			 -ENOENT)
			allocation_remove(maps, &live_bytes->key);
	}
}

void heap_tables_deinit(struct heap_tables *tables)
{
	vector_free(&tables->processes);
	vector_free(&tables->live);
}

void heap_tables_remove(const struct sampler_maps *maps, const struct heap_tables *tables,
			const struct heap_process *process)
{
	for (size_t i = 1; i < process->entry_count; i++)
		allocation_remove(maps, &tables->live.items[process->first_entry + i].key);
	bpf_map_delete_elem(maps->heaps, &process->key);
}
