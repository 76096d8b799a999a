/* Reads the history folder while a daemon may be writing to it. Everything here blocks. */
#pragma once

#include "daemon/store/folder.h"

/* By CLOCK_REALTIME. @until is not in the range. */
struct time_range {
	uint64_t since;
	uint64_t until;
};

/* Returns a descriptor; -ENOENT if there is no folder; or -EPROTO for another version. */
int history_open(const char *state_dir);

/* The cause and the fix for an error of history_open(), to be freed. */
char *history_explain(const char *state_dir, int err);

/* Returns -ENOENT if the window has gone, and else fails as pprof_read() does. */
int history_read(int folder, const struct window_file *file, size_t limit, struct profile **ret);

/*
 * Appends the windows whose middle is in @range, in order, so ranges that meet share none. If there
 * is none such, it takes those that overlap the range.
 */
void history_choose(const struct window_files *all, struct time_range range,
		    struct window_files *ret);

/* From the earliest start to the latest end. */
struct time_range history_extent(const struct window_files *files);

/* Both parts are lines that summary_next() reads. */
struct window_summary {
	struct buffer services; /* from summary_make() */
	struct buffer kills;	/* from oom_kills_summarize() */
};

void window_summary_deinit(struct window_summary *summary);

/* A window's file. With its summary in the header, a chart of a day reads only the first bytes. */
struct buffer history_encode(const struct profile *profile);

/* Replaces what @out has, normally from the window's gzip header alone. */
int history_summary(int folder, const struct window_file *file, size_t limit,
		    struct window_summary *out);
