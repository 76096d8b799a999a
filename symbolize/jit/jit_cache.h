/* Caches the names of sampled JIT code, so that only what was appended to a log need be read. */
#pragma once

#include "symbolize/jit/jit_log.h"

struct jit_cache {
	struct jit_progress progress;
	struct name_list names; /* valid as of @progress */
};

/* Runs jit_log_scan(), usually in the sandbox. Returns 0 or an error. */
typedef int jit_scanner(struct jit_progress *progress, struct jit_queries *queries,
			struct name_list *names, void *context);

/*
 * @asked gives addresses and moments, in any order. @answers, which starts zeroed, gets the range
 * from N to N + 1 for query N. The log is not read if it @is_unchanged and the cache has every
 * answer.
 */
int jit_cache_resolve(struct jit_cache *cache, const struct jit_queries *asked, bool is_unchanged,
		      jit_scanner *scan, void *context, struct name_list *answers);

/* Forgets all but the format. */
void jit_cache_clear(struct jit_cache *cache);
