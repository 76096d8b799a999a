/* Finds the allocators in the files that a running process has mapped. */
#pragma once

#include "daemon/inspect/opener.h"

/* The sites in one mapping. */
struct allocator {
	int file;
	char *name;    /* of the file, without its folder */
	uint64_t bias; /* a site's address less its offset */
	struct u64_vector offsets;
	struct u32_vector roles; /* an enum probe_role for each offset */
};

struct allocators {
	VECTOR_FIELDS(struct allocator);
};

/*
 * Blocks. Returns NULL if it has found any, with at most MAX_PROBE_SITES together, or else the
 * reason, to be freed. Call allocators_deinit() either way.
 */
char *allocators_find(struct helper *helper, uint32_t pid, struct allocators *ret);
void allocators_deinit(struct allocators *allocators);
