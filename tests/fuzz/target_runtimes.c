/* Files that claim to hold an interpreter, an allocator, or the labels of threads. */
#include "symbolize/runtimes/allocator.h"
#include "symbolize/runtimes/labels.h"
#include "symbolize/runtimes/recognise.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	_cleanup_(vector_freep) struct allocator_sites sites = {};
	struct runtime_facts facts = {};

	if (elf_file_init(&file, data, size))
		return 0;
	runtime_recognise(&file, &facts);
	REQUIRE(runtime_facts_check(&facts));
	REQUIRE(label_source_find(&file).access < TLS_ACCESSES);
	REQUIRE(allocator_sites_find(&file, &sites) || sites.count <= MAX_PROBE_SITES);
	return 0;
}
