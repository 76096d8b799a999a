/* Merges windows of the history, and takes rollups in their place where it can. This blocks. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/store/rollup.h"

/*
 * Adds windows of one kind in their order, and counts those that cannot be read in *@damaged. A
 * heap's live bytes come from the last window alone. Fails as merge_add() does.
 */
int history_merge(int folder, const struct window_files *files, struct merge *merge, bool is_base,
		  size_t *damaged);

/*
 * Makes the content of @rollup, on one thread. Returns -ENOENT unless exactly its windows are in
 * the folder, -EBADMSG if one is damaged, and -EDOM if their sample types differ.
 */
int history_roll_up(int folder, const struct rollup_file *rollup, size_t limit, struct buffer *ret);
