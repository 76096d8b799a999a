/* The text of /proc/PID/maps. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define MAP_LINE_SIZE (PATH_MAX + 128)

/* A scan puts this before the line of memory that lies where a file's code would. */
#define MAP_MARK_REMAPPED '?'

/* One executable mapping, as /proc or a perf record describes it. */
struct map_entry {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	const char *path;
};

/* A mapping of any kind. */
struct map_line {
	struct map_entry entry;
	bool is_executable;
	bool is_writable;
};

/*
 * Reads the next line of @maps, which may be NULL, into @text. The path points in there, and is cut
 * if it is too long. Returns false at the end.
 */
bool map_line_read(FILE *maps, char text[MAP_LINE_SIZE], struct map_line *ret);

/* Returns false unless @line is an executable mapping. The path points into @line. */
bool map_entry_parse(char *line, struct map_entry *ret);

/* Whether no file holds its code. The vDSO counts as a file. */
bool map_entry_is_anonymous(const struct map_entry *entry);

/* Whether it is anonymous, or of a kind of file that programs fill with code as they run. */
bool map_entry_is_memory(const struct map_entry *entry);

/* Whether it is of any other file that has an inode. */
bool map_entry_is_file(const struct map_entry *entry);

/* The length of @path without the " (deleted)" that the kernel may have added. */
int map_path_length(const char *path);
