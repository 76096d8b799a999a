#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "symbolize/cache/name_store.h"
#include "symbolize/cache/table_store.h"
#include "symbolize/names/packed_symbols.h"
#include "tests/support/unit.h"

#define CODE_SIZE 2000

TEST(a_deleted_folder_is_made_again_unless_others_may_write_there)
{
	char path[] = "/tmp/lsprofd-cache-XXXXXX";
	struct cache_folder *folder;
	struct stat status;

	assert_int_equal(cache_folder_create(mkdtemp(path), MIB, &folder), 0);
	assert_int_equal(rmdir(path) || mkdir(path, 0) || chmod(path, 0777), 0);
	assert_int_equal(cache_folder_open(folder, "entry", O_WRONLY | O_CREAT), -EPERM);
	assert_int_equal(rmdir(path), 0);
	assert_int_equal(cache_folder_open(folder, "entry", O_RDONLY), -ENOENT);
	assert_int_equal(close(cache_folder_open(folder, "entry", O_WRONLY | O_CREAT)), 0);
	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0700);
	assert_int_equal(unlinkat(folder->fd, "entry", 0) || rmdir(path), 0);
	cache_folder_destroy(folder);
}

/* Also lays the part over @expected: any rule beats RULE_UNREAD, and a real one beats none. */
static void part_make(uint64_t *seed, int32_t number, struct unwind_table *part,
		      struct unwind_rule *expected)
{
	uint32_t offset = 1 + random_below(seed, CODE_SIZE - 100);

	vector_push(&part->rules, RULE_UNREAD);
	vector_push(&part->rules, (struct unwind_rule){});
	for (int32_t i = 0; i < 3; i++)
		vector_push(&part->rules,
			    (struct unwind_rule){ .kind = RULE_CFA, .offset = number % 7 + i });
	vector_push(&part->rows, (struct table_row){});
	for (int i = 0; i < 10; i++) {
		uint32_t rule = random_below(seed, part->rules.count);

		vector_push(&part->rows, (struct table_row){ offset, rule });
		for (uint32_t end = offset + 1 + random_below(seed, 8); offset < end; offset++)
			if (rule_is_unread(&expected[offset]) ||
			    (rule > 1 && expected[offset].kind != RULE_CFA))
				expected[offset] = part->rules.items[rule];
	}
	vector_push(&part->rows, (struct table_row){ offset, 0 });
}

TEST(stored_parts_load_as_one_table_with_the_first_of_the_best_rules)
{
	_cleanup_(unwind_table_deinit) struct unwind_table sum = {};
	struct file_facts facts = { .format = FORMAT_NATIVE_ELF };
	char path[] = "/tmp/lsprofd-cache-XXXXXX";
	struct unwind_rule expected[CODE_SIZE];
	struct cache_folder *folder;
	struct cache_key key = {};
	_cleanup_(freep) char *name = cache_key_file(&key, "rules");
	uint64_t seed = 5;

	assert_int_equal(cache_folder_create(mkdtemp(path), 64 * MIB, &folder), 0);
	for (size_t offset = 0; offset < CODE_SIZE; offset++)
		expected[offset] = RULE_UNREAD;
	for (int32_t number = 0; number < 129; number++) {
		_cleanup_(unwind_table_deinit) struct unwind_table part = {};

		part_make(&seed, number, &part, expected);
		table_store_save(folder, &key, number ? NULL : &facts, &part);
	}
	assert_true(table_store_load(folder, &key, MAX_FILE_ROWS, &facts, &sum));
	assert_true(unwind_table_is_valid(&sum));
	for (uint32_t at = 0; at < CODE_SIZE; at++) {
		uint32_t rule = sum.rows.items[vector_upper_bound(&sum.rows, offset, at) - 1].rule;

		assert_memory_equal(&sum.rules.items[rule], &expected[at], sizeof(expected[at]));
	}
	assert_int_equal(unlinkat(folder->fd, name, 0) || rmdir(path), 0);
	cache_folder_destroy(folder);
}

TEST(damaged_kernel_symbols_are_refused_or_harmless)
{
	_cleanup_(packed_symbols_deinit) struct packed_symbols symbols = {};
	_cleanup_(vector_freep) struct buffer bytes = {};

	packed_symbols_add(&symbols, 16, "schedule");
	packed_symbols_end(&symbols);
	packed_symbols_encode(&symbols, &bytes);
	for (size_t i = 0; i < bytes.count; i++) {
		packed_symbols_deinit(&symbols);
		assert_false(packed_symbols_decode(cursor_over(bytes.items, i), &symbols));
		bytes.items[i] ^= 0x55;
		packed_symbols_decode(cursor_over(bytes.items, bytes.count), &symbols);
		assert_non_null(packed_symbols_find(&symbols, 100).name);
		bytes.items[i] ^= 0x55;
	}
	packed_symbols_deinit(&symbols);
	assert_true(packed_symbols_decode(cursor_over(bytes.items, bytes.count), &symbols));
	assert_string_equal(packed_symbols_find(&symbols, 100).name, "schedule");
}

TEST(stored_names_are_found_in_any_of_many_records)
{
	_cleanup_(name_list_deinit) struct name_list list = {};
	_cleanup_(vector_freep) struct buffer file = {};
	_cleanup_(closep) int fd = memfd_create("names", 0);
	uint64_t seed = 3, end = 0;

	for (uint32_t line = 1; line <= 5000; line++) {
		uint64_t start = end + random_below(&seed, random_below(&seed, 100) ? 2 : 100000);

		end = start + 1 + random_below(&seed, 50);
		name_list_add_range(&list, start, end, start);
		name_list_add_frame(
			&list, &(struct source_frame){ .name = "f", .symbol = "f", .line = line });
	}
	name_records_make(&(struct cache_key){}, &list, &file);
	assert_int_equal(write(fd, file.items, file.count), file.count);
	vector_foreach(range, &list.ranges) {
		_cleanup_(name_list_deinit) struct name_list found = {};
		uint64_t offset = random_below(&seed, 2) ? range->start : range->end - 1;
		struct u64_vector offsets = { (uint64_t[]){ offset, end }, 2, 2 };

		assert_int_equal(name_records_read(fd, &(struct cache_key){}, &offsets, &found), 0);
		assert_true(offsets.count == 1 && offsets.items[0] == end);
		assert_int_equal(name_list_frame(&found, name_list_find(&found, offset), 0).line,
				 name_list_frame(&list, range, 0).line);
	}
	assert_int_equal(lseek(fd, 0, SEEK_END), file.count);
}

RUN_TESTS(T(stored_names_are_found_in_any_of_many_records),
	  T(a_deleted_folder_is_made_again_unless_others_may_write_there),
	  T(stored_parts_load_as_one_table_with_the_first_of_the_best_rules),
	  T(damaged_kernel_symbols_are_refused_or_harmless))
