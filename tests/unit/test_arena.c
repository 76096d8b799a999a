#include <errno.h>

#include "tests/support/loaded.h"
#include "tests/support/unit.h"

static void table_make(struct unwind_table *table, size_t rows, uint64_t *seed)
{
	uint32_t offset = 0;

	for (int32_t i = 0; i < 50; i++)
		vector_push(&table->rules,
			    (struct unwind_rule){ .kind = RULE_CFA, .offset = i + (int32_t)rows });
	while (table->rows.count < rows) {
		vector_push(&table->rows, (struct table_row){ offset, random_below(seed, 50) });
		offset += 1 + random_below(seed, random_below(seed, 500) ? 40 : 200000);
	}
}

TEST(a_stored_table_gives_every_rows_rule)
{
	static const size_t sizes[] = { 1, 2, 256, 257, 5000, 70000 };
	struct arena *arena = test_arena_create(1024);
	uint64_t seed = 3;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		_cleanup_(unwind_table_deinit) struct unwind_table table = {};
		struct page_region region = { .bias = 0x7000 };
		struct tree tree = {};

		table_make(&table, sizes[i], &seed);
		assert_int_equal(arena_store_table(arena, &table, &tree), 0);
		/* The kernel side caches rules under it, and each of these reuses pages. */
		assert_int_equal(tree.serial, i + 1);
		region.root = tree.root;
		vector_foreach(row, &table.rows) {
			uint64_t last =
				row == vector_last(&table.rows) ? UINT32_MAX : row[1].offset - 1;

			assert_int_equal(
				arena_rule(arena, &region, region.bias + row->offset).offset,
				row->rule + sizes[i]);
			assert_int_equal(arena_rule(arena, &region, region.bias + last).offset,
					 row->rule + sizes[i]);
		}
		arena_release(arena, &tree);
		assert_int_equal(arena->free_pages.returned.count, arena->free_pages.next);
		assert_int_equal(arena->rule_users.count, 1);
	}
	test_arena_destroy(arena);
}

/* A few ranges of @whole, with the rule at index 0 for all else. */
static void part_make(const struct unwind_table *whole, uint64_t *seed, struct unwind_table *part)
{
	vector_push(&part->rules, RULE_UNREAD);
	vector_foreach(rule, &whole->rules)
		vector_push(&part->rules, *rule);
	vector_push(&part->rows, (struct table_row){});
	for (size_t i = 1 + random_below(seed, 8000); i + 1 < whole->rows.count;
	     i += 1 + random_below(seed, 8000)) {
		size_t end = i + 1 + random_below(seed, 600);

		for (; i < end && i + 1 < whole->rows.count; i++)
			vector_push(&part->rows,
				    (struct table_row){ whole->rows.items[i].offset,
							whole->rows.items[i].rule + 1 });
		vector_push(&part->rows, (struct table_row){ whole->rows.items[i].offset, 0 });
	}
}

/* Empties @part. */
static void part_merge(struct unwind_table *sum, struct unwind_table *part)
{
	struct unwind_table both[] = { *sum, *part };

	assert_true(unwind_tables_merge(both, ARRAY_SIZE(both)));
	*sum = both[0];
	*part = both[1];
}

static void tree_check(const struct arena *arena, struct table_root root,
		       const struct unwind_table *right)
{
	vector_foreach(row, &right->rows) {
		uint64_t last = row == vector_last(&right->rows) ? UINT32_MAX : row[1].offset - 1;
		struct unwind_rule ends[] = {
			arena_rule(arena, &(struct page_region){ .root = root }, row->offset),
			arena_rule(arena, &(struct page_region){ .root = root }, last),
		};

		for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
			assert_memory_equal(&ends[i], &right->rules.items[row->rule],
					    sizeof(ends[i]));
	}
}

/* The kernel side may be walking by the earlier root while the table grows. */
TEST(a_table_grows_by_parts_and_its_earlier_root_stays_valid)
{
	_cleanup_(unwind_table_deinit) struct unwind_table whole = {}, sum = {};
	struct arena *arena = test_arena_create(2048);
	struct tree tree = {};
	uint64_t seed = 11;

	table_make(&whole, 60000, &seed);
	part_make(&whole, &seed, &sum);
	assert_int_equal(arena_store_table(arena, &sum, &tree), 0);
	for (int round = 0; round < 40; round++) {
		_cleanup_(unwind_table_deinit) struct unwind_table part = {};
		struct table_root earlier = tree.root;
		uint32_t serial = tree.serial;

		part_make(&whole, &seed, &part);
		assert_int_equal(arena_extend_table(arena, &part, &tree), 0);
		assert_int_equal(tree.serial, serial + 1);
		tree_check(arena, earlier, &sum);
		assert_int_equal(arena_extend_table(arena, &part, &tree), 0);
		assert_int_equal(tree.serial, serial + 1);
		part_merge(&sum, &part);
		tree_check(arena, tree.root, &sum);
		arena_release_outdated(arena, &tree);
	}
	assert_int_equal(arena_extend_table(arena, &whole, &tree), 0);
	tree_check(arena, tree.root, &whole);
	assert_in_range(tree.pages.count, 1, 2 * whole.rows.count / PAGE_ROWS);
	assert_int_equal(tree.rules.count, whole.rules.count + 1);
	arena_release(arena, &tree);
	assert_int_equal(arena->free_pages.returned.count, arena->free_pages.next);
	assert_int_equal(arena->rule_users.count, 1);
	test_arena_destroy(arena);
}

TEST(a_part_that_does_not_fit_leaves_the_table_as_it_was)
{
	_cleanup_(unwind_table_deinit) struct unwind_table whole = {}, part = {};
	struct arena *arena = test_arena_create(32);
	struct tree tree = {};
	uint64_t seed = 12;

	table_make(&whole, 30 * PAGE_ROWS, &seed);
	part_make(&whole, &seed, &part);
	assert_int_equal(arena_store_table(arena, &part, &tree), 0);
	assert_int_equal(arena_extend_table(arena, &whole, &tree), -ENOSPC);
	tree_check(arena, tree.root, &part);
	arena_release(arena, &tree);
	assert_int_equal(arena->rule_users.count, 1);
	test_arena_destroy(arena);
}

/* No eviction of other tables would help, so it must not ask for one. */
TEST(a_table_with_too_many_rules_stops_growing)
{
	struct arena *arena = test_arena_create(64);
	struct tree tree = {};
	int err = 0;

	for (int32_t round = 0; round < 4; round++) {
		_cleanup_(unwind_table_deinit) struct unwind_table part = {};

		vector_push(&part.rows, (struct table_row){});
		for (int32_t i = 0; i < MAX_FILE_RULES / 2; i++)
			vector_push(&part.rules, (struct unwind_rule){ .kind = RULE_CFA,
								       .offset = 4 * i + round });
		err = (round ? arena_extend_table : arena_store_table)(arena, &part, &tree);
	}
	assert_int_equal(err, -EFBIG);
	arena_release(arena, &tree);
	test_arena_destroy(arena);
}

TEST(a_table_that_does_not_fit_takes_nothing)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct arena *arena = test_arena_create(16);
	struct tree tree = {};
	uint64_t seed = 4;

	table_make(&table, 15 * PAGE_ROWS, &seed);
	assert_int_equal(arena_store_table(arena, &table, &tree), -ENOSPC);
	assert_int_equal(arena->free_pages.next, 0);
	assert_int_equal(arena->rule_users.count, 1);
	test_arena_destroy(arena);
}

TEST(stored_regions_are_found_and_holes_are_not)
{
	static const size_t sizes[] = { 1, 32, 33, 1024, 1025, 30000 };
	struct arena *arena = test_arena_create(1024);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		_cleanup_(vector_freep) struct region_vector regions = {};
		struct tree tree = {};

		for (uint64_t n = 1; n <= sizes[i]; n++)
			vector_push(&regions, (struct page_region){ .start = n << 16,
								    .end = (n << 16) + 4096,
								    .bias = n });
		assert_int_equal(arena_store_regions(arena, &regions, &tree), 0);
		vector_foreach(region, &regions) {
			assert_null(
				region_lookup(&arena->source, tree.root.page, region->start - 1));
			assert_memory_equal(
				region_lookup(&arena->source, tree.root.page, region->start),
				region, sizeof(*region));
			assert_memory_equal(
				region_lookup(&arena->source, tree.root.page, region->end - 1),
				region, sizeof(*region));
			assert_null(region_lookup(&arena->source, tree.root.page, region->end));
		}
		assert_null(region_lookup(&arena->source, tree.root.page, UINT64_MAX));
		arena_release(arena, &tree);
	}
	test_arena_destroy(arena);
}

static bool slab_give(void *context, uint32_t slab)
{
	(void)slab;
	return *(bool *)context;
}

TEST(a_slab_that_was_refused_is_asked_for_again)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct arena *arena = test_arena_create(2 * SLAB_PAGES);
	size_t max_rows = arena_max_rows(arena);
	bool has_memory = false;
	struct tree tree = {};
	uint64_t seed = 5;

	arena->backed = SLAB_PAGES;
	arena->grow = slab_give;
	arena->context = &has_memory;
	table_make(&table, SLAB_PAGES * PAGE_ROWS, &seed);
	assert_int_equal(arena_store_table(arena, &table, &tree), -ENOSPC);
	assert_int_equal(arena_max_rows(arena), max_rows);
	has_memory = true;
	arena_allow_growth(arena);
	assert_int_equal(arena_store_table(arena, &table, &tree), 0);
	arena_release(arena, &tree);
	test_arena_destroy(arena);
}

RUN_TESTS(T(a_table_with_too_many_rules_stops_growing),
	  T(a_table_grows_by_parts_and_its_earlier_root_stays_valid),
	  T(a_part_that_does_not_fit_leaves_the_table_as_it_was),
	  T(a_slab_that_was_refused_is_asked_for_again), T(a_stored_table_gives_every_rows_rule),
	  T(a_table_that_does_not_fit_takes_nothing), T(stored_regions_are_found_and_holes_are_not))
