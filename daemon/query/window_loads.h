/* Reduces windows of the history to what a timeline shows: a sum for each value of one label. */
#pragma once

#include "daemon/store/history.h"
#include "proto/profile/filter.h"
#include "proto/profile/selector.h"

struct load_query {
	const struct selector *selector;
	const struct filter *filter;
	const char *key;
	bool needs_all_types; /* else the default is enough */
	size_t limit;
};

/*
 * The result has no stacks, and a timestamp for each window and value. It is NULL if no window
 * could be read. Fails as history_merge() does.
 */
int window_loads_read(int folder, const struct window_files *files, const struct load_query *query,
		      struct profile **ret, size_t *damaged);
