/* A cache of the outlines of scripts. Equal scripts of several processes share one. */
#pragma once

#include "daemon/host/runtimes/script.h"

struct cached_outline {
	uint64_t id;
	uint64_t used_at;
	struct buffer bytes; /* a struct outline */
};

/* It starts zeroed. */
struct outlines {
	VECTOR(struct cached_outline) entries; /* by id */
	size_t memory;
	uint64_t clock;
};

void outlines_deinit(struct outlines *outlines);

/*
 * Returns the outline's id, or 0 if @raw is none; see outline_pack(). To keep to @memory_limit it
 * evicts others, the large and idle first.
 */
uint64_t outlines_add(struct outlines *outlines, struct cursor raw, size_t memory_limit);

/* NULL if it has been evicted. It is valid until the next addition. */
const struct outline *outlines_find(struct outlines *outlines, uint64_t id);
