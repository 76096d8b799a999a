/*
 * The rollups that a store has, and their files. The store does the locking, and decides when one
 * comes or goes. Functions that take a folder block.
 */
#pragma once

#include "daemon/store/rollup.h"

enum rollup_result {
	ROLLUP_MADE,
	ROLLUP_REFUSED,	  /* it is too large, or a window is damaged */
	ROLLUP_POSTPONED, /* a later try may succeed */
};

struct rollup_index {
	struct rollup_files files; /* in order; one that was refused has no file, and size 0 */
	uint64_t bytes;		   /* on disk */
};

void rollup_index_deinit(struct rollup_index *index);

/* Whether @windows, which are in order and of any kinds, have exactly those of @rollup. */
bool rollup_is_current(const struct rollup_file *rollup, const struct window_files *windows);

/* Lists the folder's rollups of @windows, which are in order, and removes the others. */
struct rollup_index rollup_index_load(int folder, const struct window_files *windows);

void rollup_index_add(struct rollup_index *index, struct rollup_file rollup);

/* Each of these two appends what it drops to @dropped, for rollup_files_remove(). */
void rollup_index_drop_first(struct rollup_index *index, struct rollup_files *dropped);
void rollup_index_drop_covering(struct rollup_index *index, const struct window_file *window,
				struct rollup_files *dropped);

void rollup_files_remove(int folder, const struct rollup_files *rollups);

/* Returns a descriptor to write the one unfinished rollup to. */
int rollup_file_begin(int folder);

/* Keeps that file as @rollup and sets its size, or removes it. Returns what has become of it. */
enum rollup_result rollup_file_end(int folder, struct rollup_file *rollup,
				   enum rollup_result result);
