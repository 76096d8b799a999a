/*
 * The helper is a second copy of this program that does nothing but fork. Its children touch
 * strangers' files and file systems, so that a crash or a hung mount never reaches the daemon, and
 * they start with none of the daemon's memory or descriptors.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

/* The helper's argv[0]. */
#define HELPER_NAME "lsprofd-helper"

#define HELPER_MAX_FILES 4

enum helper_role {
	HELPER_OPENER,
	HELPER_READER,
};

struct helper_request {
	uint64_t role;
	uint64_t memory_limit;
};

/* Any thread may use it. */
struct helper {
	pthread_mutex_t lock;
	int socket;
	pid_t pid;
	uint64_t memory_limit;
	_Atomic uint64_t hurry_at; /* past it, nobody waits for DWARF */
	_Atomic uint64_t deadline; /* past it, every wait fails */
};

int helper_start(struct helper *helper, uint64_t memory_limit);
void helper_stop(struct helper *helper);

/* Starts a child that gets @files, of which any may be -1. Returns a socket to it. */
int helper_spawn(struct helper *helper, enum helper_role role, const int *files, size_t count);

/* Waits until @socket can be read. Returns -ETIMEDOUT, or -ECANCELED past the helper's deadline. */
int helper_wait(struct helper *helper, int socket, uint64_t deadline);

/* Reads exactly @size bytes. Returns -EPIPE if the child has died. */
int helper_read(struct helper *helper, int socket, void *data, size_t size, uint64_t deadline);

/* The helper's own main(). */
int helper_main(void);
