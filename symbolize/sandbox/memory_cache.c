#include "symbolize/sandbox/memory_cache.h"

#include "base/io.h"

#define LOWEST_ADDRESS 4096

/* NULL if the block cannot be read. Many words that are no addresses cost no system call. */
static const uint8_t *block_get(struct memory_cache *cache, uint64_t address)
{
	uint64_t number = address / MEMORY_BLOCK_SIZE;
	size_t slot = number % MEMORY_BLOCKS;

	if (address < LOWEST_ADDRESS || address > INT64_MAX)
		return NULL;
	if (cache->numbers[slot] != number) {
		cache->is_readable[slot] =
			io_read_or_zero(cache->memory, cache->blocks[slot], MEMORY_BLOCK_SIZE,
					number * MEMORY_BLOCK_SIZE);
		cache->numbers[slot] = number;
		cache->misses++;
	}
	return cache->is_readable[slot] ? cache->blocks[slot] : NULL;
}

bool memory_cache_read(struct memory_cache *cache, void *to, size_t size, uint64_t address)
{
	if (size > MEMORY_BLOCK_SIZE) {
		cache->misses++;
		return io_read_or_zero(cache->memory, to, size, address);
	}
	for (size_t done = 0, part; done < size; done += part) {
		const uint8_t *bytes = block_get(cache, address + done);
		size_t offset = (address + done) % MEMORY_BLOCK_SIZE;

		if (!bytes) {
			memset(to, 0, size);
			return false;
		}
		part = MIN(size - done, MEMORY_BLOCK_SIZE - offset);
		memcpy((uint8_t *)to + done, bytes + offset, part);
	}
	return true;
}
