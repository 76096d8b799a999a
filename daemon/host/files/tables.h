/* Loads a file's unwind table when a sample needs it, and evicts the least recently sampled. */
#pragma once

#include "daemon/host/files/mapping.h"

/* The caller gives the first five, and makes the arena. */
struct tables {
	struct files *files;
	struct mappings *mappings;
	struct helper *helper;
	struct failures *failures;
	struct counters *counters;

	struct arena arena;
	struct worker *readers;
	VECTOR(struct table_job *) to_store;
	/* Large files' code without CFI is read in turn, for memory and to leave a thread free. */
	VECTOR(struct table_job *) decoding;
	struct file_vector victims; /* evicted, but their pages are not released yet */
	uint64_t reloads_paid_at;   /* when the time spent on evicted tables is earned back */
};

int tables_start(struct tables *tables, int notify_fd);
void tables_cancel_jobs(struct tables *tables);

/* Call it after files_deinit(). */
void tables_deinit(struct tables *tables);

/*
 * Stores the tables that have been read. Returns false if it has evicted others to make room. The
 * caller must then unpublish every process that leads to an evicted table, and call it again.
 */
bool tables_finish_jobs(struct tables *tables);

/* Returns whether a walk can go through @mapping now, if only to stop. If not, a job is at it. */
bool mapping_prepare(struct tables *tables, struct mapping *mapping,
		     const struct mapping_route *route);

/* Whether a sample at @time must wait to step from @pc: a large file's CFI comes before the rest.
 */
bool mapping_awaits_rule(const struct tables *tables, const struct mapping *mapping, uint64_t pc,
			 uint64_t time);

/*
 * Fills in all of @ret but its range. Returns 0 if the kernel side is not to have it yet, and else
 * the time until which the answer holds.
 */
uint64_t mapping_region(const struct mapping *mapping, struct page_region *ret);

/* Whether it holds code that a program made while it ran. */
bool mapping_is_jit(const struct mapping *mapping);
