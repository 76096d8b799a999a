/* How code gets its names. */
#pragma once

#include "symbolize/cache/cache_folder.h"
#include "symbolize/name_list.h"

struct name_settings {
	bool addresses_only;
	enum demangling style;
	struct string_vector debug_folders;
	struct string_vector debuginfod_urls; /* they need the cache */
	struct cache_folder *cache;	      /* or NULL */
	bool shares_disk;	   /* with history, which says so when the disk takes nothing */
	uint64_t search_interval;  /* for debug files, while a file is being sampled */
	uint64_t download_timeout; /* when sampling ends */
};
