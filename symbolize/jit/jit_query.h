/* The addresses to name from a perf map or a jitdump file, and how far that file has been read. */
#pragma once

#include "base/vector.h"
#include "symbolize/names/spot.h"

/* Of a longer perf map, only the end is read. */
#define MAX_PERF_MAP_SIZE (1UL << 30)

/* Ends a name that comes from another moment than its samples, and so may be of other code. */
#define JIT_UNVERIFIED " [?]"

enum jit_format {
	JIT_PERF_MAP,
	JIT_DUMP,
};

/* How far a log has been read. With only @format set, it is at the start. */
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
	uint64_t moment;   /* the newest entry up to this moment names the address */
	uint32_t is_named; /* by the cache; cleared if a later entry replaces that name */
	uint32_t is_stale; /* the address has an entry after @moment */
};

/* In order of address. */
struct jit_queries {
	VECTOR_FIELDS(struct jit_query);
};
