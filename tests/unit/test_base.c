#include <sys/eventfd.h>

#include "base/cursor.h"
#include "base/hashmap.h"
#include "base/interner.h"
#include "base/text.h"
#include "base/worker.h"
#include "tests/support/unit.h"

#define KEYS 500

static bool is_odd(void *object, void *context)
{
	(void)context;
	return *(uint32_t *)object % 2;
}

TEST(hashmap_behaves_as_an_array_of_flags)
{
	struct hashmap map = HASHMAP_INIT(uint32_t);
	bool present[KEYS] = {};
	uint32_t keys[KEYS];
	uint64_t seed = 1;

	for (uint32_t i = 0; i < KEYS; i++)
		keys[i] = i;
	for (int step = 0; step < 50000; step++) {
		uint32_t key = random_below(&seed, KEYS);

		assert_ptr_equal(hashmap_get(&map, &key), present[key] ? &keys[key] : NULL);
		if (present[key])
			assert_ptr_equal(hashmap_remove(&map, &key), &keys[key]);
		else
			hashmap_put(&map, &keys[key]);
		present[key] = !present[key];
	}
	hashmap_sweep(&map, is_odd, NULL);
	for (uint32_t key = 0; key < KEYS; key++)
		assert_int_equal(hashmap_get(&map, &key) != NULL, present[key] && key % 2 == 0);
	hashmap_deinit(&map);
}

TEST(interner_numbers_strings_in_order_of_arrival)
{
	_cleanup_(interner_deinit) struct interner interner = {};
	char text[16];

	for (int i = 0; i < 2000; i++) {
		snprintf(text, sizeof(text), "%d", i % 1000);
		assert_int_equal(interner_add_string(&interner, text), i % 1000);
	}
	assert_string_equal(interner_get(&interner, 77), "77");
	assert_int_equal(interner_find(&interner, "1000", 4), INTERNER_MISSING);
	assert_int_equal(interner_add(&interner, NULL, 0), 1000);
}

TEST(a_batch_is_numbered_as_single_strings_are)
{
	_cleanup_(interner_deinit) struct interner single = {}, batched = {};
	_cleanup_(interner_batch_deinit) struct interner_batch batch = {};
	uint32_t expected[KEYS], numbers[KEYS];
	uint64_t seed = 1;

	for (size_t count = 0; count < KEYS; count += 7) {
		for (size_t i = 0; i < count; i++) {
			uint64_t key = random_below(&seed, 5000);
			size_t size = key % (sizeof(key) + 1);

			expected[i] = interner_add(&single, &key, size);
			interner_batch_push(&batch, &key, size);
		}
		interner_add_batch(&batched, &batch, numbers);
		assert_memory_equal(numbers, expected, count * sizeof(*numbers));
	}
}

TEST(cursor_reads_leb128_and_fails_for_good)
{
	static const uint8_t bytes[] = { 0xe5, 0x8e, 0x26, 0xc0, 0xbb, 0x78, 0xfe, 0xff, 'a' };
	struct cursor cursor = cursor_over(bytes, sizeof(bytes));

	assert_int_equal(cursor_uleb(&cursor), 624485);
	assert_int_equal(cursor_sleb(&cursor), -123456);
	assert_int_equal(cursor_int(&cursor, 2), -2);
	assert_false(cursor.failed);
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.failed);
	assert_null(cursor_bytes(&cursor, 0));
	assert_true(cursor_at(cursor_over(bytes, 4), UINT64_MAX).failed);
}

static void inert_check(const char *text, size_t limit, const char *expected)
{
	_cleanup_(vector_freep) struct buffer out = {};

	text_append_inert(&out, text, limit);
	assert_string_equal(buffer_string(&out), expected);
}

TEST(text_becomes_inert)
{
	inert_check("plain é 日本 🙂", 99, "plain é 日本 🙂");
	inert_check("a\nb\033[2J", 99, "a\uFFFDb\uFFFD[2J");
	inert_check("\xc2\x9b", 99, "\uFFFD");
	inert_check("cut \xe6\x97", 99, "cut \uFFFD\uFFFD");
	inert_check("\xc0\x80\xed\xa0\x80", 99, "\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");
	inert_check("日本", 5, "日");
	inert_check("plain", 3, "pla");
	inert_check("~\x7f", 99, "~\uFFFD");
}

TEST(ranking_is_by_weight_then_position)
{
	_cleanup_(vector_freep) struct u64_vector weights = {};
	_cleanup_(vector_freep) struct u32_vector order = {};

	*u64_vector_at(&weights, 3) = 5;
	*u64_vector_at(&weights, 1) = 9;
	u64_vector_rank(&weights, &order);
	assert_int_equal(order.count, 4);
	assert_memory_equal(order.items, ((uint32_t[]){ 1, 3, 0, 2 }), 4 * sizeof(uint32_t));
}

static int compared;

static int counting_compare(const void *a, const void *b)
{
	compared++;
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

TEST(sorting_again_takes_one_pass_unless_the_order_has_changed)
{
	_cleanup_(vector_freep) struct u32_vector numbers = {};

	vector_sort_again(&numbers, counting_compare);
	for (uint32_t i = 1; i <= 100; i++)
		vector_push(&numbers, i);
	vector_sort_again(&numbers, counting_compare);
	assert_int_equal(compared, 99);
	vector_push(&numbers, 0);
	vector_sort_again(&numbers, counting_compare);
	for (uint32_t i = 0; i <= 100; i++)
		assert_int_equal(numbers.items[i], i);
}

struct doubling {
	struct job job;
	int value;
	int *sum;
};

static void doubling_run(struct job *job)
{
	((struct doubling *)job)->value *= 2;
}

static void doubling_finish(struct job *job)
{
	*((struct doubling *)job)->sum += ((struct doubling *)job)->value;
}

TEST(worker_runs_and_finishes_every_job)
{
	_cleanup_(closep) int notify = eventfd(0, 0);
	struct doubling jobs[100];
	struct worker *worker;
	eventfd_t count = 0;
	int sum = 0;

	assert_int_equal(worker_create("test", 3, notify, &worker), 0);
	for (int i = 0; i < 100; i++) {
		jobs[i] = (struct doubling){ { NULL, doubling_run, doubling_finish }, i, &sum };
		worker_submit(worker, &jobs[i].job);
	}
	worker_destroy(worker);
	eventfd_read(notify, &count);
	assert_int_equal(count, 100);
	assert_int_equal(sum, 9900);
}

RUN_TESTS(T(hashmap_behaves_as_an_array_of_flags), T(interner_numbers_strings_in_order_of_arrival),
	  T(a_batch_is_numbered_as_single_strings_are), T(cursor_reads_leb128_and_fails_for_good),
	  T(text_becomes_inert), T(ranking_is_by_weight_then_position),
	  T(sorting_again_takes_one_pass_unless_the_order_has_changed),
	  T(worker_runs_and_finishes_every_job))
