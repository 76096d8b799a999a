/*
 * A descriptor keeps a file that is deleted or replaced, but not one that is overwritten in place,
 * as by cp. So a file that this may happen to is copied to memory when a process begins to run it.
 */
#pragma once

#include "daemon/host/files/descriptors.h"
#include "daemon/host/files/file.h"

/* The caller gives the first two. */
struct backups {
	struct descriptors *descriptors;
	uint64_t memory_limit;
	uint64_t memory;
	VECTOR(struct backup *) all;
};

/* Starts to copy @file, if it is open, seems worth it, and has no backup. */
void backups_consider(struct backups *backups, struct file *file, bool is_local);

/* What a reader is to be given for @file. It stays valid while a job for the file runs. */
struct open_file backups_content(const struct backups *backups, const struct file *file);

/* Drops the backups that have served. Call it about once a second. */
void backups_periodic(struct backups *backups, uint64_t now);

/* All jobs must have ended. */
void backups_deinit(struct backups *backups);
