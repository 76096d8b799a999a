/* What the parsers of the two formats share. */
#pragma once

#include "base/cursor.h"
#include "symbolize/jit/jit_query.h"

#define JIT_BUFFER_SIZE (128UL << 10)

struct jit_name {
	uint64_t position; /* in the file, or 0 */
	uint64_t length;
	bool is_unverified; /* the address may have held other code at any other moment */
	uint64_t moved; /* without a position: 1 plus the index of the code that was moved here */
};

struct jit_entry {
	uint64_t start;
	uint64_t size;
	uint64_t moment;
	struct jit_name name;
};

struct jit_scan {
	int fd;
	uint64_t size;
	uint64_t now;
	uint8_t *buffer;
	uint64_t buffer_start;
	size_t buffer_size;
	struct jit_progress *progress;
	struct jit_queries *queries;
	struct jit_name *found; /* for each query */
};

/* The file from @position on: at least @wanted bytes if it has them, and perhaps more. */
struct cursor jit_scan_bytes(struct jit_scan *scan, uint64_t position, size_t wanted);

void jit_scan_offer(struct jit_scan *scan, const struct jit_entry *entry);

/* Each calls jit_scan_offer() for the complete entries past scan->progress, and advances that. */
void perf_map_scan(struct jit_scan *scan);
void jitdump_scan(struct jit_scan *scan);
