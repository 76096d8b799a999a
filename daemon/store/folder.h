/* The history folder on disk, as docs/history.md lays it out. Everything here blocks. */
#pragma once

#include "proto/profile/kinds.h"

#define HISTORY_FOLDER "history"
#define HISTORY_POSITION "position"
#define HISTORY_SOCKET "status"

/* What a window's file name says, and its size. */
struct window_file {
	uint64_t sequence;
	uint64_t time; /* of its start, by CLOCK_REALTIME, in whole milliseconds like the next */
	uint64_t duration;
	uint64_t size;
	enum kind kind;
};

struct window_files {
	VECTOR_FIELDS(struct window_file);
};

struct window_name {
	char text[96];
};

struct window_name window_file_name(const struct window_file *file);

/* What a file of @size bytes counts for against retention. */
uint64_t folder_usage(uint64_t size);

/* Orders by sequence. */
int window_file_compare(const void *a, const void *b);

/*
 * Makes the folder if need be, and returns a descriptor. *@lock is to be closed last. Returns
 * -EBUSY if another daemon has it, -EPROTO for another version of the format, and -EPERM if it is
 * not this user's alone.
 */
int folder_claim(const char *state_dir, int *lock);

/* Lists the windows, in no order. */
void folder_list(int folder, struct window_files *ret);
void folder_list_kind(int folder, enum kind kind, struct window_files *ret);

/* The same for the sequences from @first to @last, both included. KIND_COUNT is any kind. */
void folder_list_run(int folder, enum kind kind, uint64_t first, uint64_t last,
		     struct window_files *ret);

/* Returns -ENOENT if the folder has no format file, and -EPROTO for another version. */
int folder_check_format(int folder);

int folder_open(int folder, const char *name);

/* Returns a descriptor for writing to an empty file. */
int folder_create(int folder, const char *name);

int folder_read(int folder, const char *name, size_t limit, struct buffer *out);

/*
 * The file appears whole or not at all, and after a success it outlasts a power failure. A name has
 * one writer.
 */
int folder_write(int folder, const char *name, const struct buffer *bytes);

/* Overwrites a small file in place, which needs no space or sync. Its format must mark its end. */
int folder_update(int folder, const char *name, const struct buffer *bytes);
