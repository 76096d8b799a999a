/* The process that a query is about: its memory, its runtime, and the notes made so far. */
#pragma once

#include "base/vector.h"
#include "symbolize/sandbox/memory_cache.h"
#include "symbolize/threads/query.h"

/* Bounds each walk of a list of threads. */
#define MAX_TARGET_THREADS 65536

struct target {
	const struct runtime *runtime;
	uint64_t base; /* the runtime's addresses in the process, less those in its file */
	const struct thread_layout *layout;
	struct buffer *notes;
	size_t limit;
	struct memory_cache cache;
};

/* What a runtime adds to a dump. Either function may be NULL. */
struct thread_reader {
	/* Adds a note for each thread that has a name or waits for a lock. */
	void (*list_threads)(struct target *target);
	/* If the futex belongs to one of the runtime's locks, adds a note and returns true. */
	bool (*find_lock)(struct target *target, const struct futex_wait *wait);
};

/* Zeroes @to on failure. */
static inline bool target_copy(struct target *target, void *to, size_t size, uint64_t address)
{
	return memory_cache_read(&target->cache, to, size, address);
}

/* An unsigned number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t target_number(struct target *target, uint64_t address, size_t size);

static inline uint64_t target_pointer(struct target *target, uint64_t address)
{
	return target_number(target, address, sizeof(uint64_t));
}

/* Whether the @size bytes at @address, at most MAX_THREAD_TEXT, are those of @text. */
bool target_has_text(struct target *target, uint64_t address, const char *text, size_t size);

/* Appends as UTF-8 the start of a text in Latin-1, UTF-16 or UTF-32. */
void target_append_text(struct target *target, uint64_t address, uint64_t length, size_t width,
			struct buffer *out);

/* Leaves the note out if the answer is full. */
void target_add_note(struct target *target, struct thread_note note, const char *name,
		     const char *lock_type);

/* Adds the note that the thread of @wait waits for @lock. Returns true. */
bool target_add_lock(struct target *target, const struct futex_wait *wait, const char *type,
		     uint64_t lock, struct thread_id holder);
