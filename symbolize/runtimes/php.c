#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/variables.h"

bool php_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	(void)facts;
	return variable_exists(file, "executor_globals", 512, 65536);
}
