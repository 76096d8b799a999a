/* A cache directory with LRU eviction. Any thread may use it, and its functions block. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct cache_folder {
	int fd;
	char *path; /* absolute */
	uint64_t limit;
	uint64_t build_stamp; /* tells this build of lsprofd from others */
	pthread_mutex_t lock;
	uint64_t used; /* an upper bound */
	bool is_counted;
};

/* Makes @path, and its parent. Returns -EPERM if anyone else may write to it. */
int cache_folder_create(const char *path, uint64_t limit, struct cache_folder **ret);
void cache_folder_destroy(struct cache_folder *folder);

/*
 * Returns a descriptor. A file that is opened counts as used. O_CREAT also makes the folder again
 * if it has been deleted, with the errors of cache_folder_create().
 */
int cache_folder_open(struct cache_folder *folder, const char *name, int flags);

/*
 * Accounts for @size more bytes, evicting the least recently used files to fit. Returns -EFBIG past
 * the limit, and -ENOSPC if the disk is nearly full.
 */
int cache_folder_make_room(struct cache_folder *folder, uint64_t size);
