/*
 * Go's function table. A Go program is too large to be an input, so the input is a list of changes
 * to the one in FUZZ_GO: each is three bytes that say where, and the bits to flip.
 */
#include "symbolize/elf/go_table.h"
#include "symbolize/names/go_names.h"
#include "symbolize/unwind/go_rules.h"
#include "tests/fuzz/target.h"

/* Only so many functions are kept, for speed. */
#define FUNCTIONS 64
#define PARTS 8
#define PART_SIZE 4096

static struct buffer image;
static const uint8_t *parts[PARTS];
static struct u64_vector addresses;

static void program_load(void)
{
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct go_function first, last;
	struct go_table table;
	uint8_t *header;

	REQUIRE(!io_read_file(getenv("FUZZ_GO"), 64 * MIB, &image));
	REQUIRE(!elf_file_init(&file, image.items, image.count) && !go_table_find(&file, &table));
	REQUIRE(go_table_function(&table, 0, &first) &&
		go_table_function(&table, FUNCTIONS, &last));
	header = (uint8_t *)elf_memory_at(&file, table.address).position;
	memcpy(header + 8, &(uint64_t){ FUNCTIONS }, sizeof(uint64_t));
	parts[0] = header;
	parts[1] = table.names.position;
	parts[2] = table.units.position;
	parts[3] = table.values.position;
	parts[4] = table.functions.position;
	parts[5] = parts[6] = table.functions.position + 8 * table.function_count;
	parts[7] = elf_memory_at(&file, go_module_find(&file, &table)).position;
	for (uint64_t at = first.start; at < last.start; at += (last.start - first.start) / 100)
		vector_push(&addresses, at);
}

static void program_read(void)
{
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	_cleanup_(code_map_deinit) struct code_map map;
	struct queries queries = {};
	struct go_table table;

	code_map_init(&map, false);
	if (elf_file_init(&file, image.items, image.count) || go_table_find(&file, &table))
		return;
	go_rules_add(&map, &file, &table, NULL);
	vector_foreach(address, &addresses)
		vector_push(&queries, (struct query){ .spot = { *address, 0, UINT64_MAX } });
	go_names_resolve(&file, &queries);
	vector_foreach(query, &queries) {
		REQUIRE(query->spot.low <= query->spot.address &&
			query->spot.address < query->spot.high);
		REQUIRE(query->frames.count <= MAX_INLINE_DEPTH);
		vector_free(&query->frames);
	}
	vector_free(&queries);
	interner_deinit(&queries.strings);
}

/* Doing it twice undoes it. */
static void changes_apply(struct cursor changes)
{
	while (cursor_left(&changes) >= 4) {
		size_t at = parts[cursor_u8(&changes) % PARTS] - image.items;

		at += cursor_uint(&changes, 2) % PART_SIZE;
		image.items[at % image.count] ^= cursor_u8(&changes);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!image.count)
		program_load();
	changes_apply(cursor_over(data, size));
	program_read();
	changes_apply(cursor_over(data, size));
	return 0;
}
