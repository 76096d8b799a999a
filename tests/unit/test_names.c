#include <dwarf.h>

#include "symbolize/helper/reader.h"
#include "symbolize/names/elf_names.h"
#include "symbolize/names/kallsyms.h"
#include "tests/support/elf_writer.h"
#include "tests/support/unit.h"

static void sample_file_write(struct elf_writer *writer)
{
	static const uint8_t program[] = { DW_CFA_advance_loc | 4, DW_CFA_def_cfa_offset, 16 };

	elf_writer_add_symbol(writer, "__read", 0, 32, STB_GLOBAL);
	elf_writer_add_symbol(writer, "read@@V2", 0, 32, STB_WEAK);
	elf_writer_add_function(writer, 32, 32, program, sizeof(program));
	elf_writer_add_symbol(writer, "outer", 64, 64, STB_GLOBAL);
	elf_writer_add_symbol(writer, "nested", 80, 16, STB_LOCAL);
	elf_writer_add_symbol(writer, "sizeless", 128, 0, STB_GLOBAL);
	elf_writer_add_function(writer, 128, 16, program, sizeof(program));
	elf_writer_add_function(writer, 144, 16, program, sizeof(program));
	elf_writer_finish(writer);
}

static void name_check(const struct name_list *list, uint64_t position)
{
	static const struct {
		uint64_t end;
		const char *name;
		uint64_t function;
	} expected[] = { { 32, "read", 0 },    { 64, "", 32 },
			 { 80, "outer", 64 },  { 96, "nested", 80 },
			 { 128, "outer", 64 }, { 144, "sizeless", 128 },
			 { 160, "", 144 },     { 999, "", -TEXT_ADDRESS } };
	const struct name_range *range = name_list_find(list, TEXT_OFFSET + position);
	size_t i = 0;

	while (position >= expected[i].end)
		i++;
	assert_non_null(range);
	assert_string_equal(name_list_text(list, range), expected[i].name);
	assert_int_equal(range->function, TEXT_ADDRESS + expected[i].function);
}

/* Whichever addresses were asked for first, the cache gives each one its own name. */
TEST(no_address_borrows_a_neighbours_name)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	uint64_t seed = 2;

	sample_file_write(&writer);
	assert_int_equal(elf_file_init(&file, writer.image.items, writer.image.count), 0);
	for (int round = 0; round < 50; round++) {
		_cleanup_(name_list_deinit) struct name_list cache = {};

		for (int batch = 0; batch < 4; batch++) {
			_cleanup_(vector_freep) struct u64_vector offsets = {};
			_cleanup_(name_list_deinit) struct name_list found = {};

			for (int i = 0; i < 3; i++)
				vector_push(&offsets, TEXT_OFFSET + random_below(&seed, 180));
			u64_vector_sort_unique(&offsets);
			elf_names_find(&file, &offsets, &found);
			assert_true(name_list_is_valid(&found));
			name_list_merge(&cache, &found);
			vector_foreach(offset, &offsets)
				name_check(&cache, *offset - TEXT_OFFSET);
		}
		for (uint64_t position = 0; position < 180; position++)
			if (name_list_find(&cache, TEXT_OFFSET + position))
				name_check(&cache, position);
	}
}

static void kernel_name_check(const struct kallsyms *table, uint64_t address, const char *function,
			      const char *module)
{
	struct kernel_name name = kallsyms_find(table, address);

	assert_string_equal(name.function ?: "none", function);
	assert_string_equal(name.module, module);
}

TEST(kallsyms_names_the_kernel_and_its_modules)
{
	static char text[] = "0000000000000000 A fixed_percpu_data\n"
			     "ffffffff81000000 T _stext\n"
			     "ffffffff81000000 T startup\n"
			     "ffffffff81000100 T __pfx_schedule\n"
			     "ffffffff81000110 T schedule\n"
			     "ffffffff81400000 T _etext\n"
			     "ffffffffc0002000 t bpf_prog_1\t[bpf]\n"
			     "ffffffffc0000000 t fuse_read\t[fuse]\n"
			     "ffffffffc0001000 d fuse_data\t[fuse]\n"
			     "junk\n";
	_cleanup_(fclosep) FILE *file = fmemopen(text, sizeof(text) - 1, "r");
	_cleanup_(kallsyms_deinit) struct kallsyms table = {};

	kallsyms_load(&table, file);
	kernel_name_check(&table, 0x1000, "none", "kernel");
	kernel_name_check(&table, 0xffffffff81000000, "startup", "kernel");
	kernel_name_check(&table, 0xffffffff81300000, "schedule", "kernel");
	kernel_name_check(&table, 0xffffffff81400010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0000010, "fuse_read", "fuse");
	kernel_name_check(&table, 0xffffffffc0001010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0002010, "bpf_prog_1", "bpf");
	kernel_name_check(&table, 0xffffffffc1000000, "none", "kernel");
}

RUN_TESTS(T(no_address_borrows_a_neighbours_name), T(kallsyms_names_the_kernel_and_its_modules))
