#include "daemon/host/files/arena.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct rule_users {
	struct unwind_rule rule;
	uint32_t number;
	uint32_t count;
};

struct link_vector {
	VECTOR_FIELDS(struct page_link);
};

static size_t pool_available(const struct pool *pool)
{
	return pool->limit - pool->next + pool->returned.count;
}

static uint32_t pool_take(struct pool *pool)
{
	return pool->returned.count ? pool->returned.items[--pool->returned.count] : pool->next++;
}

static uint32_t rule_acquire(struct arena *arena, const struct unwind_rule *rule)
{
	struct rule_users *users = hashmap_get(&arena->rule_users, rule);

	if (!users) {
		users = NEW(struct rule_users);
		users->rule = *rule;
		users->number = pool_take(&arena->free_rules);
		arena->rules[users->number] = *rule;
		hashmap_put(&arena->rule_users, users);
	}
	users->count++;
	return users->number;
}

void arena_init(struct arena *arena, struct page_source source, struct unwind_rule *rules)
{
	*arena = (struct arena){ .source = source,
				 .rules = rules,
				 .backed = source.count,
				 .free_pages.limit = source.count,
				 .free_rules.limit = MAX_RULES,
				 .rule_users = HASHMAP_INIT(struct unwind_rule) };
	rule_acquire(arena, &(struct unwind_rule){});
}

void arena_deinit(struct arena *arena)
{
	vector_free(&arena->free_pages.returned);
	vector_free(&arena->free_rules.returned);
	hashmap_deinit_free(&arena->rule_users);
}

void arena_release(struct arena *arena, struct tree *tree)
{
	vector_foreach(page, &tree->pages)
		vector_push(&arena->free_pages.returned, *page);
	vector_foreach(number, &tree->rules) {
		struct rule_users *users = hashmap_get(&arena->rule_users, &arena->rules[*number]);

		if (--users->count)
			continue;
		free(hashmap_remove(&arena->rule_users, &arena->rules[*number]));
		vector_push(&arena->free_rules.returned, *number);
	}
	vector_free(&tree->pages);
	vector_free(&tree->rules);
}

/* Writes a page of @count entries, and copies of the last after them. */
static uint32_t page_write(struct arena *arena, struct tree *tree, const void *entries,
			   size_t count, size_t size)
{
	uint32_t number = pool_take(&arena->free_pages);
	uint8_t *page = (uint8_t *)&arena->source.pages[number];

	memcpy(page, entries, count * size);
	for (size_t used = count * size; used < TABLE_PAGE_SIZE; used += size)
		memcpy(page + used, page + used - size, size);
	vector_push(&tree->pages, number);
	return number;
}

static size_t tree_size(size_t leaves, size_t fan_out)
{
	size_t pages = leaves;

	for (; leaves > 1; pages += leaves)
		leaves = (leaves + fan_out - 1) / fan_out;
	return pages;
}

/* How many rows, from @first on, share a page. */
static size_t rows_in_page(const struct unwind_table *table, size_t first)
{
	const struct table_row *rows = table->rows.items + first;
	size_t count = 1;

	while (count < PAGE_ROWS && first + count < table->rows.count &&
	       rows[count].offset - rows[0].offset <= UINT16_MAX)
		count++;
	return count;
}

/* Returns whether @count more pages can be taken. */
static bool pages_prepare(struct arena *arena, size_t count)
{
	struct pool *pool = &arena->free_pages;

	while (count <= pool_available(pool) &&
	       pool->next + count > arena->backed + pool->returned.count) {
		if (arena->grow(arena->context, arena->backed / SLAB_PAGES))
			arena->backed = MIN(arena->backed + SLAB_PAGES, pool->limit);
		else
			pool->limit = arena->backed;
	}
	return count <= pool_available(pool);
}

static size_t table_size(const struct unwind_table *table)
{
	size_t leaves = 0;

	for (size_t row = 0; row < table->rows.count; row += rows_in_page(table, row))
		leaves++;
	return tree_size(leaves, PAGE_LINKS);
}

size_t arena_pages_lacking(const struct arena *arena, const struct unwind_table *table)
{
	size_t wanted = table_size(table) + arena->free_pages.limit / 8;
	size_t available = pool_available(&arena->free_pages);

	return wanted > available ? wanted - available : 0;
}

void arena_allow_growth(struct arena *arena)
{
	arena->free_pages.limit = arena->source.count;
}

size_t arena_max_rows(const struct arena *arena)
{
	return arena->source.count / 8 * 7UL * PAGE_ROWS;
}

int arena_store_table(struct arena *arena, const struct unwind_table *table, struct tree *tree)
{
	_cleanup_(vector_freep) struct link_vector links = {};
	uint32_t levels = 0;

	if (arena_pages_lacking(arena, table) ||
	    table->rules.count > pool_available(&arena->free_rules) ||
	    !pages_prepare(arena, table_size(table)))
		return -ENOSPC;
	vector_reserve(&tree->rules, table->rules.count);
	vector_foreach(rule, &table->rules)
		vector_push(&tree->rules, rule_acquire(arena, rule));

	for (size_t first = 0, count; first < table->rows.count; first += count) {
		const struct table_row *rows = table->rows.items + first;
		struct page_row packed[PAGE_ROWS];

		count = rows_in_page(table, first);
		for (size_t i = 0; i < count; i++)
			packed[i] = (struct page_row){ rows[i].offset - rows[0].offset,
						       tree->rules.items[rows[i].rule] };
		vector_push(&links, (struct page_link){ rows[0].offset,
							page_write(arena, tree, packed, count,
								   sizeof(packed[0])) });
	}
	for (; links.count > 1; levels++) {
		size_t parents = 0;

		for (size_t first = 0; first < links.count; first += PAGE_LINKS) {
			uint32_t page = page_write(arena, tree, &links.items[first],
						   MIN(links.count - first, PAGE_LINKS),
						   sizeof(struct page_link));

			links.items[parents++] =
				(struct page_link){ links.items[first].offset, page };
		}
		links.count = parents;
	}
	tree->root = (struct table_root){ links.count ? links.items[0].page : 0, levels };
	tree->serial = ++arena->tables_stored;
	return 0;
}

int arena_store_regions(struct arena *arena, const struct region_vector *regions, struct tree *tree)
{
	size_t count = MIN(regions->count, PAGE_REGIONS * PAGE_REGIONS * PAGE_REGIONS);
	_cleanup_(freep) struct page_region *level =
		xmemdup(regions->items, count * sizeof(*level));

	if (!count || !pages_prepare(arena, tree_size((count + PAGE_REGIONS - 1) / PAGE_REGIONS,
						      PAGE_REGIONS)))
		return -ENOSPC;
	do {
		size_t parents = 0;

		for (size_t first = 0; first < count; first += PAGE_REGIONS) {
			size_t size = MIN(count - first, PAGE_REGIONS);
			uint32_t page =
				page_write(arena, tree, &level[first], size, sizeof(*level));

			level[parents++] = (struct page_region){ .start = level[first].start,
								 .end = level[first + size - 1].end,
								 .root.page = page,
								 .kind = REGION_DIRECTORY };
		}
		count = parents;
	} while (count > 1);
	tree->root = level[0].root;
	return 0;
}

struct unwind_rule arena_rule(const struct arena *arena, const struct page_region *region,
			      uint64_t pc)
{
	if (region->kind == REGION_JIT)
		return region_jit_rule(region);
	if (region->kind == REGION_STOP)
		return RULE_STOPPING(region->detail);
	return arena->rules[table_lookup(&arena->source, region->root, pc - region->bias)];
}
