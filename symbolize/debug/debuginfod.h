/*
 * Downloads debug files into the cache. libdebuginfod is not used: it takes its servers from the
 * environment, and its own cache has no bound on its size.
 */
#pragma once

#include <stdatomic.h>

#include "symbolize/cache/cache_folder.h"
#include "symbolize/file_facts.h"

#define DEBUGINFOD_REASON_SIZE 256

struct debuginfod {
	struct string_vector urls;
	struct cache_folder *cache;
	_Atomic bool is_stopping; /* ends a download */
};

/*
 * Downloads the debug file of @id. It blocks, and one thread at a time may call it. Returns -ENOENT
 * if no server has the file, and for any other error says why in @reason. A file may take half of
 * the cache.
 */
int debuginfod_fetch(struct debuginfod *client, const struct build_id *id,
		     char reason[DEBUGINFOD_REASON_SIZE]);
