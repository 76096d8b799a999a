#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The library is not linked in, since it would become the test's allocator. */
#include "preload/table.c" /* NOLINT(bugprone-suspicious-include) */
#include "tests/support/unit.h"

#define PROMISED 45000

static const void *block_at(uint64_t number)
{
	return (const void *)(0x7f0000000000 + number * 48);
}

static size_t pages_touched(void *start, size_t size)
{
	size_t page = getpagesize(), before = (uintptr_t)start % page, count = 0;
	unsigned char is_there = 0;

	for (size_t at = page - before; at + page <= size; at += page) {
		assert_int_equal(mincore((char *)start + at, page, &is_there), 0);
		count += is_there & 1;
	}
	return count;
}

TEST(blocks_that_come_and_go_touch_few_pages)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (uint64_t i = 1; i < 100000; i++) {
		assert_true(table_add(block_at(i), (struct sampled_block){ .serial = i }));
		if (i > 100)
			assert_int_equal(table_remove(block_at(i - 100)).serial, i - 100);
	}
	for (uint64_t i = 100000 - 100; i < 100000; i++)
		assert_int_equal(table_remove(block_at(i)).serial, i);
	assert_in_range(pages_touched(blocks, sizeof(blocks)) +
				pages_touched(entries, sizeof(entries)),
			0, 8);
}

TEST(a_full_table_refuses_blocks_and_loses_none)
{
	uint64_t count = 1;

	while (table_add(block_at(count), (struct sampled_block){ .serial = count }))
		count++;
	assert_in_range(count, PROMISED, SLOTS);
	assert_int_equal(table_remove(block_at(count)).serial, 0);
	for (uint64_t i = 1; i < count; i++) {
		assert_true(table_may_hold(block_at(i)));
		assert_int_equal(table_remove(block_at(i)).serial, i);
		assert_int_equal(table_remove(block_at(i)).serial, 0);
	}
	for (size_t i = 0; i < FILTER_SIZE; i++)
		assert_int_equal(filter_counts[i], 0);
}

RUN_TESTS(T(blocks_that_come_and_go_touch_few_pages), T(a_full_table_refuses_blocks_and_loses_none))
