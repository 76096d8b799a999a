#include "daemon/inspect/split_search.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_REQUESTS 4096

_Static_assert(OPENER_MAX_FOUND <= MAX_SPLIT_CANDIDATES, "all that is found goes to the reader");

static int link_open(struct split_opener *base, const struct split_link *link,
		     struct open_file files[MAX_SPLIT_CANDIDATES])
{
	struct split_search *search = (struct split_search *)base;
	struct find_request request = { .root = search->root,
					.program = search->program,
					.is_for_reader = true };
	struct found_file found[OPENER_MAX_FOUND];
	int count = 0;

	search->has_missed |= link->was_mismatched != 0;
	if (link->was_mismatched)
		return 0;
	split_paths_list(search->places, search->path, search->debug_path, link, request.paths);
	if (search->requests++ < MAX_REQUESTS)
		count = opener_find(&search->opener, &request, found);
	for (int i = 0; i < count; i++)
		files[i] = found[i].file;
	search->has_missed |= count <= 0 && *link->name;
	return count;
}

void split_search_init(struct split_search *search, struct helper *helper,
		       const struct debug_places *places, const struct debug_subject *subject,
		       const char *debug_path)
{
	*search = (struct split_search){ .base.open = link_open,
					 .opener.helper = helper,
					 .places = places,
					 .path = xstrdup(subject->path),
					 .debug_path = debug_path ? xstrdup(debug_path) : NULL,
					 .program = *subject->id,
					 .root = subject->root };
}

void split_search_deinit(struct split_search *search)
{
	opener_close(&search->opener);
	free(search->path);
	free(search->debug_path);
}
