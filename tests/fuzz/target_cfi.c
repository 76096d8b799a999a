/* An ELF file's CFI, and the reading of code that has none. */
#include "symbolize/unwind/table.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {}, part = {};
	_cleanup_(vector_freep) struct u64_vector addresses = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};

	if (elf_file_init(&file, data, size))
		return 0;
	unwind_table_build(&file, &facts, &table);
	REQUIRE(unwind_table_is_valid(&table));
	if (!elf_is_native(&file))
		return 0;
	vector_foreach(segment, &file.code)
		for (uint64_t step = 0; step < 4; step++)
			vector_push(&addresses, segment->p_vaddr + segment->p_filesz / 4 * step);
	u64_vector_sort_unique(&addresses);
	unwind_table_build_part(&file, &facts, &addresses, &part);
	REQUIRE(unwind_table_is_valid(&part));
	REQUIRE(!unwind_table_merge(&part, &table) || unwind_table_is_valid(&part));
	return 0;
}
