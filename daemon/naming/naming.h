/* Gets the names that a window lacks. There is a source file for each of the three kinds of code.
 */
#pragma once

#include "daemon/window/locations.h"
#include "symbolize/names/kallsyms.h"

struct namer {
	struct files *files;
	struct jits *jits;
	struct kernel_code *kernel_code;

	int64_t dwarf_credit; /* CPU time that may go into reading DWARF */
	VECTOR(struct name_job *) dwarf_jobs;
	VECTOR(struct window *) abandoned; /* what jobs still point to, of windows that were due */
	uint64_t periodic_ran_at;
	bool has_cache_failed;

	bool kernel_busy; /* a job has what follows */
	struct kallsyms kallsyms;
	uint64_t modules_hash;
	bool knows_bpf_sizes;
};

/* Call it after files_cancel_jobs(). */
void namer_deinit(struct namer *namer);

/* Call it about once a second. */
void namer_periodic(struct namer *namer);

/* Each starts jobs for those of the window's unnamed locations that need not wait for another. */
void namer_name_files(struct namer *namer, struct window *window);
void namer_name_jits(struct namer *namer, struct window *window);
void namer_name_kernel(struct namer *namer, struct window *window);

/* As namer_name_files(), for the locations in one file. */
void namer_name_file(struct namer *namer, struct window *window, const struct file *file);

/* From now on, the window's locations wait for no DWARF. */
void namer_hurry(struct namer *namer, struct window *window);

/* For a closed window that has all its samples. One that is due is named as it is, and moves. */
void namer_keep_deadlines(struct namer *namer, struct window **window, uint64_t now);
void namer_free_abandoned(struct namer *namer);

/* Names the locations in kernel code that has just gone, which kallsyms no longer lists. */
void namer_name_departed(struct window *window, const struct event *event);

static inline bool window_is_named(const struct window *window)
{
	return !window->jobs && !window->unnamed.count && !window->unnamed_in_kernel.count &&
	       !window->unnamed_in_jits.count;
}
