/*
 * A page of a stack copy. A thread's outer frames seldom change, so its samples share their equal
 * chunks, and many more of them can wait for a table. Only the event loop may use these.
 */
#pragma once

#include "base/vector.h"

struct stack_chunk {
	uint64_t address;
	uint32_t size;
	uint32_t references;
	uint64_t scanned_for; /* the serial of the file whose rules were last guessed from it */
	uint8_t bytes[];
};

struct stack_copy {
	VECTOR_FIELDS(struct stack_chunk *);
};

void stack_copy_add(struct stack_copy *copy, uint64_t address, const void *bytes, size_t size);
void stack_copy_deinit(struct stack_copy *copy);

/* Returns false unless one chunk has all of the range. */
bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *to, size_t size);

/* Its share of its chunks' memory. That changes as other copies come and go. */
size_t stack_copy_memory(const struct stack_copy *copy);
