/*
 * Decompressed sections as they are kept from one read to the next. Each has checksums of what it
 * was made from and of itself, so one that is stale, cut short or damaged is simply not found.
 */
#pragma once

#include "base/cursor.h"
#include "base/macros.h"

/* The section's bytes follow it, padded with zeros to the size of unpacked_padded(). */
struct unpacked_header {
	uint64_t packed_size;
	uint64_t size;
	uint32_t packed_checksum;
	uint32_t checksum;
};

struct unpacked_section {
	struct cursor packed;
	struct cursor bytes;
	bool is_fresh; /* it was not cached, so @bytes is allocated */
};

static inline uint64_t unpacked_padded(uint64_t size)
{
	return ROUND_UP(size, 8);
}

struct unpacked_header unpacked_header_make(const struct unpacked_section *section);

/* What @packed decompresses to, if @cached has that. Otherwise the cursor has failed. */
struct cursor unpacked_find(struct cursor cached, struct cursor packed);
