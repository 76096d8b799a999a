/* An ELF file's symbols, PLT, MiniDebugInfo and DWARF. The file is its own split DWARF too. */
#include "symbolize/names/elf_names.h"
#include "tests/fuzz/target.h"

static struct cursor input;

/* An odd size makes it a .dwo file, and an even one a package. */
static void input_fetch(const struct split_source *source, const struct split_link *link,
			struct split_files *ret)
{
	(void)source;
	ret->images[0] = input;
	ret->count = (*link->name != 0) == cursor_left(&input) % 2;
}

static void input_release(const struct split_source *source, struct split_files *files)
{
	(void)source;
	files->count = 0;
}

static const struct split_source split = { .fetch = input_fetch, .release = input_release };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	_cleanup_(elf_names_deinit) struct elf_names names = {};
	struct dwarf_session session = {};
	_cleanup_(name_list_deinit) struct name_list list = {};

	if (elf_file_init(&file, data, size))
		return 0;
	input = file.image;
	for (uint64_t i = 0; i < 40; i++)
		vector_push(&offsets,
			    file.code.items[0].p_offset + file.code.items[0].p_filesz * i / 39);
	u64_vector_sort_unique(&offsets);
	elf_names_init(&names,
		       &(struct name_sources){
			       .program = &file, .split = &split, .reads_ahead = size % 2 },
		       &offsets);
	elf_names_add_dwarf(&names, &session);
	dwarf_session_deinit(&session);
	elf_names_list(&names, &list);
	REQUIRE(name_list_survives_encoding(&list));
	vector_foreach(offset, &offsets)
		REQUIRE(name_list_find(&list, *offset) || *offset == UINT64_MAX);
	return 0;
}
