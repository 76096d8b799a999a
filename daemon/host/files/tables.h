/* Loads a file's unwind table when a sample needs it, and evicts the least recently sampled. */
#pragma once

#include "daemon/host/files/mapping.h"
#include "symbolize/cache/cache_folder.h"

/* The caller gives the first six, and makes the arena. */
struct tables {
	struct files *files;
	struct mappings *mappings;
	struct helper *helper;
	struct failures *failures;
	struct counters *counters;
	struct cache_folder *cache; /* or NULL */

	struct arena arena;
	struct worker *readers;
	VECTOR(struct table_job *) to_store;
	struct file_vector wanting;	  /* held files whose next part is wanted */
	struct u64_vector recent_guesses; /* a direct-mapped set, since a part was last started */
	struct file_vector victims;	  /* evicted, but their pages are not released yet */
	uint64_t reloads_paid_at;	  /* when the time spent on evicted tables is earned back */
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

/*
 * Returns whether a walk can step from @pc in a prepared mapping now, if only to stop. If not, the
 * rule has been asked for.
 */
bool mapping_prepare_rule(struct tables *tables, struct mapping *mapping,
			  const struct mapping_route *route, uint64_t pc);

/* If a part of the mapping's table is wanted, has it cover @pc too, should that be in a call. */
void mapping_guess_rule(struct tables *tables, const struct mapping *mapping, uint64_t pc);

/*
 * Starts to read the parts that are wanted. Unless @is_urgent, a file that has had many gets a
 * pause first, so that one reader serves many samples. Returns when the next is due, or NEVER.
 */
uint64_t tables_read_parts(struct tables *tables, uint64_t now, bool is_urgent);

/* Whether so many pages serve only the earlier roots of tables that they should be released. */
bool tables_have_outdated(const struct tables *tables);

/* No published process may lead to an earlier root any more. */
void tables_release_outdated(struct tables *tables);

/*
 * Fills in all of @ret but its range. Returns 0 if the kernel side is not to have it yet, and else
 * the time until which the answer holds.
 */
uint64_t mapping_region(const struct mapping *mapping, struct page_region *ret);

/* Whether it holds code that a program made while it ran. */
bool mapping_is_jit(const struct mapping *mapping);
