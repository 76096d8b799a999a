#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/variables.h"

bool javascript_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	(void)facts;
	return variable_exists(file, "v8dbg_SmiTag", 4, 4);
}
