/* Files that claim to hold an interpreter, or the labels of threads. */
#include "symbolize/runtimes/labels.h"
#include "symbolize/runtimes/recognise.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct runtime_facts facts = {};

	if (elf_file_init(&file, data, size))
		return 0;
	runtime_recognise(&file, &facts);
	REQUIRE(runtime_facts_check(&facts));
	REQUIRE(label_source_find(&file).access < TLS_ACCESSES);
	return 0;
}
