/* The cache of files, by identity. The least recently used lose their names, and then go. */
#pragma once

#include "daemon/host/files/mount_users.h"

struct files {
	struct hashmap by_id;
	struct file *vdso;
	uint64_t serials; /* the next one; generated code and the kernel's take theirs here too */
	struct descriptors descriptors;
	struct mount_users mount_users;
	struct arena *arena;	 /* which has their tables */
	size_t names_limit;	 /* in bytes */
	struct file_vector open; /* each has a reference; some may have been closed since */

	/* As the last sweep left them, with what has come since. */
	size_t names_memory;
	size_t unmapped;
	uint64_t swept_at;
};

int files_init(struct files *files, struct inspector *inspector, struct arena *arena,
	       size_t names_limit);

/* All jobs must have ended. */
void files_deinit(struct files *files);

/* Returns a new reference. */
struct file *files_add(struct files *files, const struct file_id *id, const char *path);

/* Gives @file the descriptor, unless it has one. */
void files_adopt_fd(struct files *files, struct file *file, int fd, bool pins_mount);

/* The pool in which the file's reader may stay warm, or NULL if that would keep a mount busy. */
struct reader_pool *files_reader_pool(const struct files *files, const struct file *file);

/* Closes @file and its debug files. */
void files_close(struct files *files, struct file *file);

/* Closes the files that nothing holds, and that have not been used since @time. */
void files_close_idle(struct files *files, uint64_t time);

/*
 * Keeps files and names within their limits. Call it about once a second. It goes through all files
 * once a minute, and when one of its two counts has passed its limit.
 */
void files_periodic(struct files *files, uint64_t now);

/* Lists all files, from the least recently used. */
void files_by_age(const struct files *files, struct file_vector *ret);

/* Returns a copy of this process's vDSO, which every 64-bit process shares, as a file. */
int vdso_open(struct file_id *id);
