/* Reads the kernel side's tables of address spaces and sampled pages, and tidies them. */
#pragma once

#include "daemon/kernel/sampler.h"
#include "daemon/kinds/memory/ledger.h"

struct listed_pages {
	VECTOR_FIELDS(struct listed_page);
};

struct memory_tables {
	VECTOR(struct sampled_space) spaces; /* in order of key; they point into @pages */
	struct listed_pages pages;	     /* in order of space and address */
};

/*
 * Has the kernel side note each selected process's size, and send its labels in a sample from just
 * before @time, by the kernel's clock.
 */
int memory_tables_list_processes(const struct sampler_maps *maps, uint64_t time);

/* Also applies the ranges that have been released, and removes the pages that are known to be gone.
 */
void memory_tables_read(const struct sampler_maps *maps, struct memory_tables *ret);
void memory_tables_deinit(struct memory_tables *tables);

/* Removes @space and its pages from the kernel side's tables. */
void memory_tables_remove(const struct sampler_maps *maps, const struct sampled_space *space);
