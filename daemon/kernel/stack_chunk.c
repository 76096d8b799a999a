#include "daemon/kernel/stack_chunk.h"

#include "base/alloc.h"
#include "bpf/abi/abi.h"

/* It is prime, since threads' stacks lie a power of two apart. */
#define RECENT_CHUNKS 2039

/* The latest chunk for an address, while any copy has it. */
static struct stack_chunk *recent[RECENT_CHUNKS];

static struct stack_chunk **recent_slot(uint64_t address)
{
	return &recent[address / STACK_CHUNK_SIZE % RECENT_CHUNKS];
}

void stack_copy_add(struct stack_copy *copy, uint64_t address, const void *bytes, size_t size)
{
	struct stack_chunk *chunk = *recent_slot(address);

	if (!chunk || chunk->address != address || chunk->size != size ||
	    memcmp(chunk->bytes, bytes, size) != 0) {
		chunk = *recent_slot(address) = xreallocarray(NULL, 1, sizeof(*chunk) + size);
		*chunk = (struct stack_chunk){ .address = address, .size = size };
		memcpy(chunk->bytes, bytes, size);
	}
	chunk->references++;
	vector_push(copy, chunk);
}

void stack_copy_deinit(struct stack_copy *copy)
{
	vector_foreach(chunk, copy) {
		if (--(*chunk)->references)
			continue;
		if (*recent_slot((*chunk)->address) == *chunk)
			*recent_slot((*chunk)->address) = NULL;
		free(*chunk);
	}
	vector_free(copy);
}

bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *to, size_t size)
{
	vector_foreach(chunk, copy) {
		uint64_t offset = address - (*chunk)->address;

		if (offset >= (*chunk)->size || size > (*chunk)->size - offset)
			continue;
		memcpy(to, (*chunk)->bytes + offset, size);
		return true;
	}
	return false;
}

size_t stack_copy_memory(const struct stack_copy *copy)
{
	size_t size = copy->capacity * sizeof(void *);

	vector_foreach(chunk, copy)
		size += (sizeof(**chunk) + (*chunk)->size) / (*chunk)->references;
	return size;
}
