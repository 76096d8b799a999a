/* Shares out a process's resident size among its sampled pages. */
#pragma once

#include "daemon/window/allocations.h"

/* An address space and its sampled pages. Times are by the kernel's clock. */
struct sampled_space {
	uint64_t key;
	struct space_entry entry;
	struct listed_page *pages;
	size_t page_count;
};

/*
 * Appends an entry for each page that was sampled up to @time, and one for each enum space_part.
 * Their bytes add up to the kernel's counts in @space->entry.resident.
 */
void ledger_settle(const struct sampled_space *space, uint64_t time, uint64_t page_size,
		   struct live_bytes_list *live);
