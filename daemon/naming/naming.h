/* Gets the names that a window lacks. Files, generated code and the kernel each have a source. */
#pragma once

#include "daemon/host/host.h"
#include "daemon/window/locations.h"
#include "symbolize/names/kallsyms.h"

/* Of the naming threads, so many may be at DWARF. One more is left for what is quick. */
#define MAX_DWARF_JOBS 2

struct namer {
	struct host *host;
	struct worker *worker; /* not that of tables, since DWARF may take seconds */

	uint64_t dwarf_paid_at; /* when the CPU time spent on DWARF is earned back */
	VECTOR(struct name_job *) dwarf_jobs;
	VECTOR(struct window *) abandoned; /* what jobs still point to, of windows that were due */
	bool has_cache_failed;

	bool kernel_busy; /* a job has what follows */
	struct kallsyms kallsyms;
	uint64_t modules_hash;
	bool has_read_kallsyms;
	bool knows_bpf_sizes;
};

/* @namer starts zeroed. */
int namer_init(struct namer *namer, struct host *host);

/* Ends the jobs that are left. Set the helper's deadline first. */
void namer_deinit(struct namer *namer);

void namer_finish_jobs(struct namer *namer);

/* Each starts jobs for those of the window's unnamed locations that need not wait for another. */
void namer_name_files(struct namer *namer, struct window *window);
void namer_name_jits(struct namer *namer, struct window *window);
void namer_name_kernel(struct namer *namer, struct window *window);

/* As namer_name_files(), for the locations in one file. */
void namer_name_file(struct namer *namer, struct window *window, const struct file *file);

/* From now on, a read of the file's DWARF ends if it would have to wait for the CPU limit. */
void namer_forbid_pause(struct namer *namer, const struct file *file);

/* From now on, the window's locations wait for no DWARF. */
void namer_hurry(struct namer *namer, struct window *window);

/* Names the rest of a window's locations by their addresses. The window may move. */
void namer_give_up(struct namer *namer, struct window **window);

/* Does those two when they are due, for a closed window that has all its samples. */
void namer_keep_deadlines(struct namer *namer, struct window **window, uint64_t now);

/* Names the locations in kernel code that has just gone, which kallsyms no longer lists. */
void namer_name_departed(struct window *window, const struct event *event);

static inline bool window_is_named(const struct window *window)
{
	return !window->jobs && !window->unnamed.count && !window->unnamed_in_kernel.count &&
	       !window->unnamed_in_jits.count;
}
