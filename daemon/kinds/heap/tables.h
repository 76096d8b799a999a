/* Reads the kernel side's tables of processes and live allocations, and removes from them. */
#pragma once

#include "daemon/kernel/sampler.h"
#include "daemon/window/allocations.h"

/* Its times are those of clock_now(). */
struct heap_process {
	uint64_t key;
	struct heap_entry entry;
	size_t first_entry, entry_count; /* the first entry sums its untracked allocations */
};

/* Both are in order of key. */
struct heap_tables {
	VECTOR(struct heap_process) processes;
	struct live_bytes_list live;
};

/* Also removes allocations that have outlasted their process's entry. */
void heap_tables_read(const struct sampler_maps *maps, struct heap_tables *ret);
void heap_tables_deinit(struct heap_tables *tables);

/* Removes @process and its allocations from the kernel side's tables. */
void heap_tables_remove(const struct sampler_maps *maps, const struct heap_tables *tables,
			const struct heap_process *process);
