/*
 * Unwind tables and mapping sets, as trees of equal pages that the daemon writes and
 * both sides read. A page is sorted, and filled to its end with copies of its last entry, so a
 * search takes a fixed number of steps.
 */
#pragma once

#include "bpf/abi/rule.h"

#define TABLE_PAGE_SIZE 1024

/* Pages come in slabs. The kernel backs a slab whole, so slabs are added as needed. */
#define SLAB_PAGES 2048U

/* Rules are shared by all tables. Rule 0 says that nothing is known. */
#define MAX_RULES 65536

/* From @delta past the page's first file offset up to the next row, @rule applies. */
struct page_row {
	uint16_t delta;
	uint16_t rule;
};

struct page_link {
	uint32_t offset;
	uint32_t page;
};

/* A table's root page, and how many levels of links are above its rows. */
struct table_root {
	uint32_t page : 30;
	uint32_t levels : 2;
};

enum region_kind {
	REGION_TABLE, /* code with a table; @detail is its serial, and @bias gives file offsets */
	REGION_JIT,   /* code that no file describes; see region_jit_rule() */
	REGION_STOP,  /* code in a file that gave no table, for the reason @detail */
	REGION_DIRECTORY, /* @root.page holds the regions in this range */
};

struct page_region {
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	union {
		struct {
			struct table_root root;
			uint32_t kind : 2;
			uint32_t detail : 30;
		};
		uint64_t table; /* the rule cache's key; unique even when pages are reused */
	};
};

/*
 * If a runtime compiles frames of one size, @root.page has that size in words, and the code that
 * calls them is the @detail pages from @bias.
 */
INLINE struct unwind_rule region_jit_rule(const struct page_region *region)
{
	if (frame_is_borrowed(region->root.page))
		return rule_borrowing(region->root.page, region->bias);
	return (struct unwind_rule){ .kind = RULE_FRAME_POINTER,
				     .index = region->root.page,
				     .offset = (int32_t)(region->bias / CALLER_PAGE_SIZE),
				     .addend = (int16_t)region->detail };
}

#define PAGE_ROWS (TABLE_PAGE_SIZE / sizeof(struct page_row))
#define PAGE_LINKS (TABLE_PAGE_SIZE / sizeof(struct page_link))
#define PAGE_REGIONS (TABLE_PAGE_SIZE / sizeof(struct page_region))

#define TABLE_MAX_LEVELS 3
#define REGION_MAX_LEVELS 3

union page {
	struct page_row rows[PAGE_ROWS];
	struct page_link links[PAGE_LINKS];
	struct page_region regions[PAGE_REGIONS];
};
