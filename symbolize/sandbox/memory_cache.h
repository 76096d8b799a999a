/* Reads a process's memory in blocks, and keeps those. Use one only for a moment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMORY_BLOCK_SIZE 1024
#define MEMORY_BLOCKS 509

/* Direct-mapped. All but @memory starts zeroed. */
struct memory_cache {
	int memory; /* a descriptor */
	size_t misses;
	uint64_t numbers[MEMORY_BLOCKS]; /* each block's address, in blocks */
	bool is_readable[MEMORY_BLOCKS];
	uint8_t blocks[MEMORY_BLOCKS][MEMORY_BLOCK_SIZE];
};

/* Zeroes @to on failure. */
bool memory_cache_read(struct memory_cache *cache, void *to, size_t size, uint64_t address);
