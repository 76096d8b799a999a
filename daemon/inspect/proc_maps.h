/* The text of /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One executable mapping, as /proc or a perf record describes it. */
struct map_entry {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	const char *path;
};

/* Returns false unless @line is an executable mapping. The path points into @line. */
bool map_entry_parse(char *line, struct map_entry *ret);

/* Whether no file holds its code. The vDSO counts as a file. */
bool map_entry_is_anonymous(const struct map_entry *entry);

/* The length of @path without the " (deleted)" that the kernel may have added. */
int map_path_length(const char *path);
