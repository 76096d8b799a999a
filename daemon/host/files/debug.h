/* Keeps each sampled file's debug files current: looks for them, again and again, and downloads. */
#pragma once

#include "daemon/host/files/failures.h"
#include "daemon/host/files/files.h"
#include "daemon/host/files/name_settings.h"
#include "symbolize/debug/debuginfod.h"

/* The caller gives the first five. */
struct debug_finder {
	const struct name_settings *settings;
	struct descriptors *descriptors;
	struct inspector *inspector;
	struct failures *failures;
	struct counters *counters;

	struct debug_places places;
	struct debuginfod debuginfod;
	struct worker *downloader; /* or NULL */
};

int debug_finder_start(struct debug_finder *finder, int notify_fd);
void debug_finder_finish_jobs(struct debug_finder *finder);

/* Call it before inspector_cancel_jobs(). */
void debug_finder_cancel_jobs(struct debug_finder *finder);

/* Whether a download, or the search that follows one, may be under way. */
bool debug_finder_is_downloading(const struct debug_finder *finder);

/* Whether a sample at @time should start a search. */
bool debug_is_due(const struct debug_finder *finder, const struct file *file, uint64_t time);

/* Starts a search. It runs promptly, while the process and its root are still there. */
void debug_search_start(struct debug_finder *finder, struct file *file,
			const struct root_route *root);

/* Whether the file can be named now. If not, a job is at its debug files. */
bool debug_is_ready(struct debug_finder *finder, struct file *file);
