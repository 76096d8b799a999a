/* Cache files. The input is a list of names, and then damage to the file that is made of it. */
#include "symbolize/cache/name_store.h"
#include "symbolize/cache/table_store.h"
#include "symbolize/elf/unpacked.h"
#include "tests/fuzz/target.h"

static void file_read(const void *data, size_t size, const struct name_list *right)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	_cleanup_(name_list_deinit) struct name_list found = {};
	_cleanup_(closep) int fd = memory_file(data, size);

	vector_foreach(range, &right->ranges)
		vector_push(&offsets, range->start);
	vector_push(&offsets, UINT64_MAX);
	name_records_read(fd, &(struct cache_key){}, &offsets, &found);
	REQUIRE(name_list_survives_encoding(&found));
	vector_foreach(range, &found.ranges)
		REQUIRE(strcmp(name_at(&found, range->start), name_at(right, range->start)) == 0);
}

/* The input is a section, and what it was made from is its first half. */
static void sections_check(struct cursor input, uint32_t at, uint8_t flipped)
{
	struct unpacked_section section = { cursor_over(input.position, cursor_left(&input) / 2),
					    input, false };
	struct unpacked_header header = unpacked_header_make(&section);
	_cleanup_(vector_freep) struct buffer file = {};
	struct cursor found;

	unpacked_find(input, section.packed);
	buffer_append(&file, &header, sizeof(header));
	buffer_append(&file, input.position, header.size);
	file.items[at % file.count] ^= flipped;
	buffer_append(&file, &(uint64_t){ 0 }, unpacked_padded(header.size) - header.size);
	found = unpacked_find(cursor_over(file.items, file.count), section.packed);
	REQUIRE(found.failed == (flipped != 0));
	REQUIRE(found.failed || cursor_left(&found) == header.size);
}

/* An excerpt of any bytes is a valid list, and of a valid list it has the same names. */
static void excerpt_check(struct cursor input, uint64_t offset, size_t reach)
{
	_cleanup_(name_list_deinit) struct name_list whole = {}, excerpt = {};
	bool is_valid = name_list_decode_near(input, &(struct u64_vector){ &offset, 1, 1 }, reach,
					      &excerpt);

	REQUIRE(name_list_survives_encoding(&excerpt));
	if (!name_list_decode(input, &whole))
		return;
	REQUIRE(is_valid && !name_list_find(&whole, offset) == !name_list_find(&excerpt, offset));
	vector_foreach(range, &excerpt.ranges)
		REQUIRE(strcmp(name_at(&excerpt, range->start), name_at(&whole, range->start)) ==
			0);
}

static void table_check(const uint8_t *data, size_t size)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	_cleanup_(vector_freep) struct buffer again = {};

	if (!table_decode(&(struct buffer){ .items = (uint8_t *)data, .count = size }, NULL,
			  &table))
		return;
	table_encode(NULL, &table, &again);
	REQUIRE(again.count == size && memcmp(again.items, data, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(name_list_deinit) struct name_list list = {}, merged = {};
	_cleanup_(vector_freep) struct buffer file = {};
	struct cursor input = cursor_over(data, size);
	uint32_t at = cursor_uint(&input, 2), flipped = cursor_u8(&input);

	table_check(data, size);
	file_read(data, size, &list);
	sections_check(input, at, flipped);
	excerpt_check(input, at, flipped);
	if (!name_list_decode(input, &list))
		return 0;
	name_list_add_range(&merged, at, at + flipped + 1, 0);
	name_list_merge(&merged, &list);
	REQUIRE(name_list_survives_encoding(&merged));
	vector_foreach(range, &list.ranges)
		REQUIRE(name_list_find(&merged, range->start) &&
			name_list_find(&merged, range->end - 1));

	name_records_make(&(struct cache_key){}, &list, &file);
	name_records_make(&(struct cache_key){}, &list, &file);
	if (file.count)
		file.items[at % file.count] ^= flipped;
	file_read(file.items, file.count, &list);
	return 0;
}
