/*
 * Searches in the pages of bpf/abi/pages.h, compiled both for BPF and for the host. The file that
 * includes this one defines struct page_source and, for it:
 *
 *   const union page *page_get(const struct page_source *source, uint32_t number);
 *
 * which returns NULL for a number out of range.
 */
#pragma once

#include <stddef.h>

#include "bpf/abi/pages.h"

/* The verifier of Linux 5.10 loses a number's bounds in an "or", and finds them again in a mask. */
#define PAGE_ENTRY(entries, count, index)     \
	({                                    \
		uint64_t index_ = (index);    \
		OPAQUE(index_);               \
		&(entries)[index_ % (count)]; \
	})

/*
 * The last of @count entries whose @field is at most @key, or the first. It has no branches: a
 * processor cannot predict them, and the verifier would follow each. Keys are below 2^63.
 */
#define PAGE_SEARCH(entries, count, field, key)                                               \
	({                                                                                    \
		uint64_t at_ = 0;                                                             \
		for (uint64_t step_ = (count) / 2; step_; step_ /= 2) {                       \
			uint64_t sign_ =                                                      \
				PAGE_ENTRY(entries, count, at_ + step_)->field - 1UL - (key); \
			OPAQUE(sign_);                                                        \
			at_ += (sign_ >> 63) * step_;                                         \
		}                                                                             \
		PAGE_ENTRY(entries, count, at_);                                              \
	})

/*
 * Returns the number of the rule at file offset @offset, or MAX_RULES if a page is missing. Every
 * table has a row at offset 0.
 */
INLINE uint32_t table_lookup(const struct page_source *source, struct table_root root,
			     uint64_t offset)
{
	const union page *page = page_get(source, root.page);
	uint64_t first = 0;

	if (offset > UINT32_MAX)
		return 0;
	for (uint32_t level = 0; level < TABLE_MAX_LEVELS && level < root.levels && page; level++) {
		const struct page_link *link = PAGE_SEARCH(page->links, PAGE_LINKS, offset, offset);

		first = link->offset;
		page = page_get(source, link->page);
	}
	return page ? PAGE_SEARCH(page->rows, PAGE_ROWS, delta, offset - first)->rule : MAX_RULES;
}

/* Returns the region that holds @address in the mapping set at page @number, or NULL. */
INLINE const struct page_region *region_lookup(const struct page_source *source, uint32_t number,
					       uint64_t address)
{
	for (uint32_t level = 0; level < REGION_MAX_LEVELS; level++) {
		const union page *page = page_get(source, number);
		const struct page_region *region;

		if (!page)
			return NULL;
		region = PAGE_SEARCH(page->regions, PAGE_REGIONS, start, address);
		if (address < region->start || address >= region->end)
			return NULL;
		if (region->kind != REGION_DIRECTORY)
			return region;
		number = region->root.page;
	}
	return NULL;
}
