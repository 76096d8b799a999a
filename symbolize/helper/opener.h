/*
 * Finds the file behind a mapping, and reads /proc/PID/maps. Either can hang, so a child of the
 * helper does it. These functions block for at most OPENER_SECONDS, and then return -ETIMEDOUT.
 * One thread at a time may use an opener.
 */
#pragma once

#include <limits.h>

#include "symbolize/file_facts.h"
#include "symbolize/helper/helper.h"

#define OPENER_SECONDS 2
#define OPENER_RELATIVES 4

struct opener {
	struct helper *helper;
	int socket; /* -1 until it is needed */
};

struct open_request {
	uint32_t tid;
	uint32_t relatives[OPENER_RELATIVES]; /* processes that may have the same root, or 0 */
	uint64_t start;
	uint64_t end;
	uint64_t device;
	uint64_t inode;
	uint64_t mapped_at; /* by CLOCK_REALTIME */
	char path[PATH_MAX];
};

/* Returns an O_PATH descriptor of a regular file. */
int opener_open(struct opener *opener, const struct open_request *request, struct file_id *ret);

/* Gives the executable's path, a zero byte, and the executable lines of the thread's maps. */
int opener_scan(struct opener *opener, uint32_t tid, struct buffer *text);

void opener_close(struct opener *opener);

/* Returns -EINVAL unless @fd is a regular file. *@born is 0 if the file system does not say. */
int file_id_read(int fd, struct file_id *ret, uint64_t *born);

/* Renaming or unlinking a file changes its id, but not what it holds. */
static inline bool file_id_same_content(const struct file_id *a, const struct file_id *b)
{
	return a->device == b->device && a->inode == b->inode && a->size == b->size &&
	       a->modified == b->modified;
}
