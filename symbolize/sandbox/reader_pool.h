/*
 * Readers that have answered, and wait for the next request about the same files. Such a warm
 * reader needs no fork, and has its DWARF open. It never serves other files, so a hostile file can
 * spoil only its own answers. Any thread may use a pool.
 */
#pragma once

#include "base/vector.h"
#include "symbolize/sandbox/child.h"
#include "symbolize/sandbox/reader_child.h"

#define MAX_WARM_READERS 6

/* A file that has new addresses in every other window of 15 s keeps its reader. */
#define WARM_READER_LIFE (35 * SECOND)

/* What a reader was started with. An absent file has a zeroed id. */
struct reader_files {
	struct file_id ids[SLOT_UNPACKED];
};

struct warm_reader {
	struct reader_files files;
	struct child child;
	uint64_t memory;
	uint64_t idle_since;
};

struct reader_pool {
	pthread_mutex_t lock;
	uint64_t memory_limit;		    /* of all its readers together */
	VECTOR(struct warm_reader) readers; /* from the least recently used */
};

void reader_pool_init(struct reader_pool *pool, uint64_t memory_limit);
void reader_pool_deinit(struct reader_pool *pool);

/* Moves the reader of @files out of the pool. Returns false if there is none. */
bool reader_pool_take(struct reader_pool *pool, const struct reader_files *files,
		      struct child *ret);

/* Takes a reader that has sent its whole answer, and leaves @child stopped. */
void reader_pool_put(struct reader_pool *pool, const struct reader_files *files,
		     struct child *child, uint64_t now);

/* Ends the readers that have been idle for WARM_READER_LIFE. */
void reader_pool_expire(struct reader_pool *pool, uint64_t now);

/* Ends the readers of the program @id. */
void reader_pool_drop(struct reader_pool *pool, const struct file_id *id);
