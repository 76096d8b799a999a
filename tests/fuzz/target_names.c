/* An ELF file's symbols, PLT, MiniDebugInfo and DWARF. */
#include "symbolize/names/elf_names.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	_cleanup_(elf_names_deinit) struct elf_names names = {};
	_cleanup_(name_list_deinit) struct name_list list = {};

	if (elf_file_init(&file, data, size))
		return 0;
	for (uint64_t i = 0; i < 40; i++)
		vector_push(&offsets,
			    file.code.items[0].p_offset + file.code.items[0].p_filesz * i / 39);
	u64_vector_sort_unique(&offsets);
	elf_names_init(&names, &(struct name_sources){ .program = &file, .reads_ahead = size % 2 },
		       &offsets);
	elf_names_add_dwarf(&names);
	elf_names_list(&names, &list);
	REQUIRE(name_list_survives_encoding(&list));
	vector_foreach(offset, &offsets)
		REQUIRE(name_list_find(&list, *offset) || *offset == UINT64_MAX);
	return 0;
}
