/* Remembers the names of the code that was sampled, so that only a log's new end need be read. */
#pragma once

#include "symbolize/jit/jit_log.h"

struct jit_cache {
	struct jit_progress progress;
	struct name_list names; /* each as of the progress */
};

/* Does what jit_log_scan() does, perhaps elsewhere. Returns 0 or an error. */
typedef int jit_scanner(struct jit_progress *progress, struct jit_queries *queries,
			struct name_list *names, void *context);

/*
 * @asked gives addresses and moments, in any order. @answers, which starts zeroed, gets the range
 * from N to N + 1 for query N. The log is not read if it @is_unchanged and need not be.
 */
int jit_cache_resolve(struct jit_cache *cache, const struct jit_queries *asked, bool is_unchanged,
		      jit_scanner *scan, void *context, struct name_list *answers);

/* Forgets all but the format. */
void jit_cache_clear(struct jit_cache *cache);
