#include "daemon/live/recent.h"

#include "proto/profile/kinds.h"
#include "proto/profile/merge.h"

size_t recent_add(struct recent *recent, struct profile *window)
{
	size_t memory = profile_memory(window), dropped = recent->count;
	uint64_t span = window->duration;

	vector_push(recent, window);
	for (; dropped && recent->count - dropped < RECENT_WINDOWS; dropped--) {
		memory += profile_memory(recent->items[dropped - 1]);
		span += recent->items[dropped - 1]->duration;
		if (memory > recent->memory_limit || span > recent->span)
			break;
	}
	for (size_t i = 0; i < dropped; i++)
		profile_destroy(recent->items[i]);
	vector_remove(recent, 0, dropped);
	return dropped;
}

struct profile *recent_merge(struct recent *recent)
{
	_cleanup_(merge_deinit) struct merge merge = {
		.settings = { .detail = DETAIL_ADDRESSES, .limit = SIZE_MAX, .drops_empty = true }
	};

	vector_foreach(window, recent) {
		if (window != vector_last(recent))
			profile_forget_levels(*window);
		if (merge_add(&merge, *window, false))
			return NULL;
	}
	return merge.profile ? merge_finish(&merge) : NULL;
}

void recent_clear(struct recent *recent)
{
	vector_foreach(window, recent)
		profile_destroy(*window);
	vector_free(recent);
}
