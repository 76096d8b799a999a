/* An ELF file's CFI, and the reading of code that has none: whole, or in a part. */
#include "symbolize/elf/identity.h"
#include "symbolize/unwind/table.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};
	uint64_t address;

	if (elf_file_init(&file, data, size))
		return 0;
	if (size % 3 || !elf_is_native(&file)) {
		unwind_table_build(&file, &facts, &table);
	} else {
		address = file.code.items[0].p_vaddr + size % file.code.items[0].p_filesz;
		elf_identify(&file, &facts);
		unwind_table_build_part(&file, &facts, &(struct u64_vector){ &address, 1, 1 },
					&table);
	}
	REQUIRE(unwind_table_is_valid(&table));
	REQUIRE(unwind_tables_merge(&table, 1) && unwind_table_is_valid(&table));
	return 0;
}
