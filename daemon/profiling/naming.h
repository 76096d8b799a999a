/* Gets the names that a window lacks: from files through the sandbox, and from kallsyms. */
#pragma once

#include "daemon/profiling/window.h"
#include "symbolize/names/kallsyms.h"

struct namer {
	struct files *files;
	bool kernel_busy; /* a job has what follows */
	struct kallsyms kallsyms;
	uint64_t modules_hash;
	bool kernel_changed;
};

/* Starts jobs for the window's unnamed locations in files, except those that are being opened. */
void namer_name_files(struct namer *namer, struct window *window);

/* The same for those in the kernel, unless a job is at the kernel's symbols already. */
void namer_name_kernel(struct namer *namer, struct window *window);

static inline bool window_is_named(const struct window *window)
{
	return !window->jobs && !window->unnamed.count && !window->unnamed_in_kernel.count;
}
