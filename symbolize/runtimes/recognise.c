#include "symbolize/runtimes/recognise.h"

#define RUNTIME_ROW(kind, name, ...) [RUNTIME_##kind] = name##_recognise,

static bool (*const recognisers[RUNTIME_KINDS])(struct elf_file *,
						struct runtime_facts *) = { RUNTIMES(RUNTIME_ROW) };

void runtime_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	const GElf_Phdr *dynamic = elf_segment(file, PT_DYNAMIC);

	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS && elf_is_native(file);
	     kind++) {
		if (!recognisers[kind](file, facts))
			continue;
		facts->runtime.kind = kind;
		facts->runtime.dynamic = dynamic ? dynamic->p_vaddr : 0;
		return;
	}
}
