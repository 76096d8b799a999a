/* An ELF file's notes and debug links, and the paths that are made of them. */
#include "symbolize/debug/debug_paths.h"
#include "symbolize/elf/identity.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct debug_places places = { { (const char *[]){ "/folder" }, 1, 1 }, "/cache" };
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};
	char paths[DEBUG_PATHS_SIZE];

	if (elf_file_init_any(&file, data, size))
		return 0;
	elf_identify(&file, &facts);
	REQUIRE(file_facts_check(&facts));
	REQUIRE(elf_matches_link(&file, &facts, &facts.debug_file) || !facts.build_id.size);
	debug_paths_list(&places, "/usr/bin/program", &facts.debug_file, paths);
	debug_paths_list(&places, facts.shared_file.path, &facts.shared_file, paths);
	for (const char *entry = paths; *entry; entry += strlen(entry) + 1)
		REQUIRE(entry[1] == '/' && (*entry != PATH_TRUSTED || !strstr(entry, "/../")));
	return 0;
}
