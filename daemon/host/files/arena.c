#include "daemon/host/files/arena.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct rule_users {
	struct unwind_rule rule;
	uint32_t number;
	uint32_t count;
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

void arena_release_outdated(struct arena *arena, struct tree *tree)
{
	vector_foreach(page, &tree->outdated)
		vector_push(&arena->free_pages.returned, *page);
	arena->outdated_pages -= tree->outdated.count;
	vector_free(&tree->outdated);
}

void arena_release(struct arena *arena, struct tree *tree)
{
	arena_release_outdated(arena, tree);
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
	vector_free(&tree->leaves);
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

/* How many rows, from @first on, share a page that takes up to @most. */
static size_t rows_in_page(const struct row_vector *all, size_t first, size_t most)
{
	const struct table_row *rows = all->items + first;
	size_t count = 1;

	while (count < most && first + count < all->count &&
	       rows[count].offset - rows[0].offset <= UINT16_MAX)
		count++;
	return count;
}

/* Pages that are filled evenly need not be split again by the next few rows. */
static size_t even_share(const struct row_vector *rows)
{
	size_t pages = ROUND_UP(rows->count, PAGE_ROWS) / PAGE_ROWS;

	return pages ? ROUND_UP(rows->count, pages) / pages : 1;
}

static size_t leaves_needed(const struct row_vector *rows)
{
	size_t leaves = 0, most = even_share(rows);

	for (size_t row = 0; row < rows->count; row += rows_in_page(rows, row, most))
		leaves++;
	return leaves;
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
	return tree_size(leaves_needed(&table->rows), PAGE_LINKS);
}

static size_t pages_lacking(const struct arena *arena, size_t count)
{
	size_t wanted = count + arena->free_pages.limit / 8;
	size_t available = pool_available(&arena->free_pages);

	return wanted > available ? wanted - available : 0;
}

size_t arena_pages_lacking(const struct arena *arena, const struct unwind_table *table)
{
	return pages_lacking(arena, table_size(table));
}

void arena_allow_growth(struct arena *arena)
{
	arena->free_pages.limit = arena->source.count;
}

size_t arena_max_rows(const struct arena *arena)
{
	return arena->source.count / 8 * 7UL * PAGE_ROWS;
}

/* Appends leaves to @tree. The rows' rules index @numbers, or without those the arena's. */
static void leaves_write(struct arena *arena, const struct row_vector *all, const uint32_t *numbers,
			 struct tree *tree)
{
	size_t most = even_share(all);

	for (size_t first = 0, count; first < all->count; first += count) {
		const struct table_row *rows = all->items + first;
		struct page_row packed[PAGE_ROWS];
		uint32_t page;

		count = rows_in_page(all, first, most);
		for (size_t i = 0; i < count; i++)
			packed[i] =
				(struct page_row){ rows[i].offset - rows[0].offset,
						   numbers ? numbers[rows[i].rule] : rows[i].rule };
		page = page_write(arena, tree, packed, count, sizeof(packed[0]));
		vector_push(&tree->leaves, (struct page_link){ rows[0].offset, page });
	}
}

/* Writes the levels above the leaves, and so gives the table a root and a serial. */
static void links_write(struct arena *arena, struct tree *tree)
{
	size_t count = tree->leaves.count;
	_cleanup_(freep) struct page_link *links =
		xmemdup(tree->leaves.items, count * sizeof(*links));
	uint32_t levels = 0;

	for (; count > 1; levels++) {
		size_t parents = 0;

		for (size_t first = 0; first < count; first += PAGE_LINKS) {
			uint32_t page = page_write(arena, tree, &links[first],
						   MIN(count - first, PAGE_LINKS), sizeof(*links));

			links[parents++] = (struct page_link){ links[first].offset, page };
		}
		count = parents;
	}
	tree->root = (struct table_root){ count ? links[0].page : 0, levels };
	tree->serial = ++arena->tables_stored;
}

int arena_store_table(struct arena *arena, const struct unwind_table *table, struct tree *tree)
{
	if (arena_pages_lacking(arena, table) ||
	    table->rules.count > pool_available(&arena->free_rules) ||
	    !pages_prepare(arena, table_size(table)))
		return -ENOSPC;
	vector_reserve(&tree->rules, table->rules.count);
	vector_foreach(rule, &table->rules)
		vector_push(&tree->rules, rule_acquire(arena, rule));
	leaves_write(arena, &table->rows, tree->rules.items, tree);
	links_write(arena, tree);
	return 0;
}

/* Gives @ret the rows of @part with the arena's numbers. The tree holds each rule once. */
static void rules_adopt(struct arena *arena, const struct unwind_table *part, struct tree *tree,
			struct row_vector *ret)
{
	_cleanup_(freep) bool *is_held = xcalloc(MAX_RULES, sizeof(bool));
	_cleanup_(vector_freep) struct u32_vector numbers = {};

	vector_foreach(number, &tree->rules)
		is_held[*number] = true;
	vector_reserve(&numbers, part->rules.count);
	vector_foreach(rule, &part->rules) {
		const struct rule_users *users = hashmap_get(&arena->rule_users, rule);
		uint32_t number =
			users && is_held[users->number] ? users->number : rule_acquire(arena, rule);

		if (!is_held[number])
			vector_push(&tree->rules, number);
		is_held[number] = true;
		vector_push(&numbers, number);
	}
	vector_reserve(ret, part->rows.count);
	vector_foreach(row, &part->rows)
		vector_push(ret, (struct table_row){ row->offset, numbers.items[row->rule] });
}

/* Returns whether @more adds anything to the leaf with this index. @ret then has its new rows. */
static bool leaf_overlay(const struct arena *arena, const struct tree *tree, size_t index,
			 const struct row_vector *more, struct row_vector *ret)
{
	const struct page_link *leaf = &tree->leaves.items[index];
	const struct page_row *packed = arena->source.pages[leaf->page].rows;
	uint64_t end = leaf < vector_last(&tree->leaves) ? leaf[1].offset : UINT32_MAX + 1UL;
	size_t next = vector_upper_bound(more, offset, leaf->offset);
	struct table_row rows[PAGE_ROWS];
	struct row_vector old = { .items = rows };

	if (rule_is_unread(&arena->rules[more->items[next - 1].rule]) &&
	    (next == more->count || more->items[next].offset >= end))
		return false;
	for (size_t i = 0; i < PAGE_ROWS && (!i || packed[i].delta > packed[i - 1].delta); i++)
		rows[old.count++] =
			(struct table_row){ leaf->offset + packed[i].delta, packed[i].rule };
	return rows_overlay(&old, end, more, arena->rules, ret);
}

/* No fewer than arena_extend_table() takes, or 0 if @more adds nothing. */
static size_t extension_size(const struct arena *arena, const struct tree *tree,
			     const struct row_vector *more)
{
	_cleanup_(vector_freep) struct row_vector rows = {};
	size_t fresh = 0;

	for (size_t i = 0; i < tree->leaves.count; i++)
		if (leaf_overlay(arena, tree, i, more, &rows))
			fresh += leaves_needed(&rows);
	return fresh ? tree_size(tree->leaves.count + fresh, PAGE_LINKS) - tree->leaves.count : 0;
}

static void page_outdate(struct arena *arena, struct tree *tree, uint32_t page)
{
	vector_push(&tree->outdated, page);
	arena->outdated_pages++;
}

int arena_extend_table(struct arena *arena, const struct unwind_table *part, struct tree *tree)
{
	_cleanup_(vector_freep) struct row_vector more = {}, rows = {};
	struct tree fresh = {};
	size_t size;

	if (tree->rules.count > MAX_FILE_RULES)
		return -EFBIG;
	if (part->rules.count > pool_available(&arena->free_rules))
		return -ENOSPC;
	rules_adopt(arena, part, tree, &more);
	size = extension_size(arena, tree, &more);
	if (!size)
		return 0;
	if (pages_lacking(arena, size) || !pages_prepare(arena, size))
		return -ENOSPC;
	for (size_t i = 0; i < tree->pages.count; i++) {
		if (i >= tree->leaves.count) {
			page_outdate(arena, tree, tree->pages.items[i]);
		} else if (leaf_overlay(arena, tree, i, &more, &rows)) {
			page_outdate(arena, tree, tree->pages.items[i]);
			leaves_write(arena, &rows, NULL, &fresh);
		} else {
			vector_push(&fresh.pages, tree->pages.items[i]);
			vector_push(&fresh.leaves, tree->leaves.items[i]);
		}
	}
	links_write(arena, &fresh);
	fresh.rules = tree->rules;
	fresh.outdated = tree->outdated;
	vector_free(&tree->pages);
	vector_free(&tree->leaves);
	*tree = fresh;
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
