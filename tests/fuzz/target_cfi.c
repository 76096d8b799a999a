/* An ELF file's CFI, and the reading of code that has none. */
#include "symbolize/sandbox/reader.h"
#include "symbolize/unwind/table.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};

	if (elf_file_init(&file, data, size))
		return 0;
	unwind_table_build(&file, &facts, &table);
	REQUIRE(unwind_table_is_valid(&table));
	return 0;
}
