/*
 * A perf map or a jitdump file: a growing log of where a runtime has put its generated code. It is
 * read in one pass for the addresses that were sampled, in constant memory.
 */
#pragma once

#include "symbolize/name_list.h"
#include "symbolize/names/spot.h"

/* Of a longer perf map, only the end is read. */
#define MAX_PERF_MAP_SIZE (1UL << 30)

/* Ends a name that comes from another moment than its samples, and so may be of other code. */
#define JIT_UNVERIFIED " [?]"

enum jit_format {
	JIT_PERF_MAP,
	JIT_DUMP,
};

/* How far a log has been read. Zero but for the format, it stands at the start. */
struct jit_progress {
	uint64_t position;
	uint64_t latest; /* the highest moment of any entry */
	uint32_t
		checksum; /* of what comes just before the position, since a JVM rewrites its map */
	uint32_t format;
};

/* An entry's moment is its time in a jitdump file, and its position in a perf map. */
struct jit_query {
	struct spot spot;
	uint64_t moment;   /* the newest entry up to this names the address */
	uint32_t is_named; /* by what was read before; cleared if that no longer holds */
	uint32_t is_stale; /* there is an entry that is newer still */
};

/* In order of address. */
struct jit_queries {
	VECTOR_FIELDS(struct jit_query);
};

/*
 * Reads on from @progress. @names, which starts zeroed, gets the range from N to N + 1 if it has
 * found a name for query N. @now is the time, by which a jitdump file's clock is judged.
 */
void jit_log_scan(int fd, uint64_t size, uint64_t now, struct jit_progress *progress,
		  struct jit_queries *queries, struct name_list *names);

/* A runtime maps its jit-PID.dump, so that profilers find it. Returns 0 for any other path. */
uint64_t jit_dump_pid(const char *path);
