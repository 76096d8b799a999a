/*
 * The locations of a window, by frame. Keys are stored in line, so a lookup takes one cache miss.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FRAME_MISSING UINT32_MAX

struct frame_key {
	uint64_t serial;
	uint64_t offset;
};

/* A zeroed table is empty. */
struct frame_table {
	struct frame_slot *slots;
	size_t capacity;
	uint32_t count;
};

void frame_table_deinit(struct frame_table *table);

/* Frames are numbered from 0, in order of arrival. */
uint32_t frame_table_add(struct frame_table *table, struct frame_key key);
uint32_t frame_table_find(const struct frame_table *table, struct frame_key key);

/* Prefetches what a lookup of @key will read. */
void frame_table_prefetch(const struct frame_table *table, struct frame_key key);

size_t frame_table_memory(const struct frame_table *table);
