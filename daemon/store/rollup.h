/*
 * A rollup is one profile with the sum of consecutive windows of one kind. It has lines, but no
 * addresses, and only the labels that last. It is derived data: its name says which windows it
 * stands for, and it is used only while exactly those are in the folder. Functions that take a
 * folder block.
 */
#pragma once

#include "daemon/store/folder.h"
#include "proto/profile/merge.h"

/* What a rollup's file name says, and its size. */
struct rollup_file {
	uint64_t first, last; /* the sequences of its windows */
	uint32_t checksum;    /* of their names and sizes, and of the labels that it keeps */
	enum kind kind;
	uint64_t size;
};

struct rollup_files {
	VECTOR_FIELDS(struct rollup_file);
};

/* The rollup of @count windows of one kind, which are in order. Its size is 0. */
struct rollup_file rollup_of(const struct window_file *windows, size_t count);

/* If @windows begin with those of @rollup, returns their number, and else 0. */
size_t rollup_match(const struct rollup_file *rollup, const struct window_file *windows,
		    size_t count);

struct window_name rollup_file_name(const struct rollup_file *rollup);

/* Accepts only the names that rollup_file_name() gives. */
bool rollup_name_parse(const char *name, struct rollup_file *ret);

/* Orders by the first window, and then from the longest. */
int rollup_compare(const void *a, const void *b);

/* Lists the rollups of all kinds, in the order of rollup_compare(). */
void rollup_list(int folder, struct rollup_files *ret);

/* The settings of the merge that makes a rollup. */
struct merge_settings rollup_settings(enum kind kind, size_t limit);

/* Whether a merge with @settings gets the same from a rollup as from its windows. */
bool rollup_serves(const struct merge_settings *settings, enum kind kind);

/* Finishes @merge, and returns the content of the file. The caller frees it. */
struct buffer rollup_encode(const struct rollup_file *rollup, struct merge *merge);

/*
 * Sets *@short_windows to the number of its windows that have a shortfall. Fails as pprof_read()
 * does.
 */
int rollup_decode(const struct rollup_file *rollup, const struct buffer *bytes, size_t limit,
		  struct profile **ret, size_t *short_windows);

/* The same for its file. */
int rollup_read(int folder, const struct rollup_file *rollup, size_t limit, struct profile **ret,
		size_t *short_windows);
