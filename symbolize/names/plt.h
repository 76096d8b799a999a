/* How linkers lay out a PLT on this architecture. */
#pragma once

#include "symbolize/elf/elf_file.h"

struct plt_stub {
	uint64_t start;
	uint64_t end;
	uint64_t slot;	/* the GOT entry that it jumps through, or 0 */
	uint32_t index; /* without one: the relocation that it asks the loader for */
};

/* @address lies in @plt. Returns false for code that is no stub, such as the header. */
bool plt_stub_find(const struct elf_section *plt, uint64_t address, struct plt_stub *ret);
