/*
 * Writes tables and mapping sets into the pages and rules that the kernel side reads. What is
 * released may be reused at once, so no published process may still lead to it.
 */
#pragma once

#include "base/hashmap.h"
#include "bpf/abi/pages.h"
#include "symbolize/file_facts.h"

struct page_source {
	union page *pages;
	uint32_t count;
};

static inline const union page *page_get(const struct page_source *source, uint32_t number)
{
	return number < source->count ? &source->pages[number] : NULL;
}

#include "bpf/unwind/lookup.h"

/* Hands out numbers below a limit, the lowest new one only when none has come back. */
struct pool {
	uint32_t limit;
	uint32_t next;
	struct u32_vector returned;
};

struct arena {
	struct page_source source;
	struct unwind_rule *rules;
	struct pool free_pages;
	struct pool free_rules;
	struct hashmap rule_users;
	uint32_t tables_stored;
	size_t outdated_pages;

	/* All pages are backed, unless the caller lowers this and gives a way to add a slab. */
	uint32_t backed;
	bool (*grow)(void *context, uint32_t slab);
	void *context;
};

struct link_vector {
	VECTOR_FIELDS(struct page_link);
};

/* A tree in the arena; it has no pages while there is none. */
struct tree {
	struct table_root root;
	struct u32_vector pages; /* the leaves come first */

	/* Of a table. */
	uint32_t serial;
	struct link_vector leaves;
	struct u32_vector rules;
	struct u32_vector outdated; /* pages that only earlier roots lead to */
};

struct region_vector {
	VECTOR_FIELDS(struct page_region);
};

void arena_init(struct arena *arena, struct page_source source, struct unwind_rule *rules);
void arena_deinit(struct arena *arena);

/* Each returns -ENOSPC, and takes nothing, if there is no room. Regions ascend. */
int arena_store_table(struct arena *arena, const struct unwind_table *table, struct tree *tree);
int arena_store_regions(struct arena *arena, const struct region_vector *regions,
			struct tree *tree);

/*
 * Adds to a stored table what @part knows beyond it, under a new root. No page changes, so earlier
 * roots stay valid until arena_release_outdated(). Returns -ENOSPC if there is no room, and
 * -EFBIG if the table has all the rules that one may.
 */
int arena_extend_table(struct arena *arena, const struct unwind_table *part, struct tree *tree);

void arena_release(struct arena *arena, struct tree *tree);
void arena_release_outdated(struct arena *arena, struct tree *tree);

/* How many more pages @table needs than are free for tables. An eighth is kept for mapping sets. */
size_t arena_pages_lacking(const struct arena *arena, const struct unwind_table *table);

/* After a slab was refused, the arena makes do with what it has until this is called. */
void arena_allow_growth(struct arena *arena);

/* No table with more rows can fit. */
size_t arena_max_rows(const struct arena *arena);

/* The rule for @pc, which is in @region. */
struct unwind_rule arena_rule(const struct arena *arena, const struct page_region *region,
			      uint64_t pc);
