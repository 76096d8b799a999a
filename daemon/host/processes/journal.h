/*
 * The mapping records of a process that nothing has asked about yet. Most short commands are never
 * sampled, so their address spaces are never built.
 */
#pragma once

#include "base/vector.h"
#include "daemon/inspect/proc_maps.h"

/* A zeroed journal is empty. */
struct journal {
	struct buffer entries;
	bool follows_exec;
};

struct journal_entry {
	struct map_entry map;
	uint64_t time;
	size_t size;
	char path[];
};

/* Each of these keeps *@memory up to date. */
void journal_clear(struct journal *journal, size_t *memory);

/* Returns false if it is full. */
bool journal_add(struct journal *journal, const struct map_entry *map, uint64_t time,
		 size_t *memory);

/* The entry after @last, or the first if that is NULL. Returns NULL at the end. */
const struct journal_entry *journal_next(const struct journal *journal,
					 const struct journal_entry *last);
