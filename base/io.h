/* Files and Unix sockets. Each function returns a negative errno on failure. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "base/vector.h"

#define IO_MAX_FDS 8

int io_write_all(int fd, const void *data, size_t size);

/* Returns -EPIPE if the input ends early. */
int io_read_all(int fd, void *data, size_t size);

/* Reads exactly @size bytes at @offset. Like BPF's reads of memory, it zeroes @to on failure. */
bool io_read_or_zero(int fd, void *to, uint64_t size, uint64_t offset);

/* Replaces @out with a file's contents. Returns -EFBIG past @limit bytes. */
int io_read_file(const char *path, size_t limit, struct buffer *out);

/* The same for what is left of an open file. */
int io_read_rest(int fd, size_t limit, struct buffer *out);

/*
 * Makes a folder with @mode, and its parents. Returns a descriptor that can list it, or -EPERM if
 * it is another user's or others may write to it.
 */
int io_open_own_folder(const char *path, mode_t mode);

bool io_is_regular_file(const char *path);

/* Reads a file that holds one number, such as a sysctl. */
int io_read_number(const char *path, int64_t *ret);

/* Sends one small message with up to IO_MAX_FDS slots, each a descriptor or -1. */
int io_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count);

/* Sets every slot; to -1 also where no descriptor was free. Returns -EPIPE without a message. */
int io_receive(int socket, void *data, size_t size, int *fds, size_t fd_count);

/* Closes each slot that is not -1, and sets it to that. */
void io_close_all(int *fds, size_t count);

/* Whether an error means a full or read-only disk, which may be temporary. */
static inline bool io_disk_is_unwritable(int err)
{
	return err == -ENOSPC || err == -EDQUOT || err == -EROFS;
}

/* Whether @size more bytes leave so many reserves free on the disk. One is 5% of it, within a
 * limit. */
bool io_disk_has_room(int fd, unsigned int reserves, uint64_t size);

/* Has @epoll report each new event on @fd once, so that nobody needs to read @fd. */
int io_watch_edges(int epoll, int fd);
