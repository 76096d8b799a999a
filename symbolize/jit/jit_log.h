/*
 * A perf map or a jitdump file: a growing log of where a runtime has put its generated code. It is
 * read in one pass for the addresses that were sampled, in constant memory.
 */
#pragma once

#include "symbolize/jit/jit_query.h"
#include "symbolize/name_list.h"

/*
 * Reads on from @progress. @names, which starts zeroed, gets the range from N to N + 1 if it has
 * found a name for query N. @now is the time, by which a jitdump file's clock is judged.
 */
void jit_log_scan(int fd, uint64_t size, uint64_t now, struct jit_progress *progress,
		  struct jit_queries *queries, struct name_list *names);

/* A runtime maps its jit-PID.dump, so that profilers find it. Returns 0 for any other path. */
uint64_t jit_dump_pid(const char *path);
