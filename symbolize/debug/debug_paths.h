/* Where a debug file may be. */
#pragma once

#include "daemon/inspect/opener.h"

#define MAX_DEBUG_FOLDERS 16

struct debug_places {
	struct string_vector folders; /* absolute, on the host */
	const char *downloads;	      /* or NULL */
};

/* Lists in @request, from the likeliest, the places of what the file at @path has @link to. */
void debug_paths_list(const struct debug_places *places, const char *path,
		      const struct debug_link *link, struct find_request *request);

/* What a downloaded file is called. Free it. */
char *debug_download_name(const struct build_id *id);
