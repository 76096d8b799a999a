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

/* The daemon's handle on the helper process. Any thread may use it. */
struct helper {
	pthread_mutex_t lock;
	int socket;
	_Atomic pid_t pid;
	uint64_t memory_limit;	   /* of all readers together */
	_Atomic uint64_t hurry_at; /* after this time, nobody waits for DWARF */
	_Atomic uint64_t deadline; /* after this time, every wait fails */
};

int helper_start(struct helper *helper, uint64_t memory_limit);
void helper_stop(struct helper *helper);

/* Replaces the helper's process. Its children go on. */
void helper_restart(struct helper *helper);

/*
 * For child.h. Returns a socket to a new child, over which the helper first sends the child's pid
 * as an int32_t, or -1, with a pidfd.
 */
int helper_spawn(struct helper *helper, enum helper_role role, const int *files, size_t count);

/* The helper's own main(). */
int helper_main(void);
