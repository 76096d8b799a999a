/* The tables of a loaded program or library, as the loader has left them in memory. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct relocations {
	const Elf64_Rela *items;
	size_t count;
};

struct loaded {
	const struct dl_phdr_info *info;
	Elf64_Sym *symbols;
	const char *names;
	struct relocations of_data; /* without the leading ones that name no symbol */
	struct relocations of_calls;
};

struct loaded loaded_read(const struct dl_phdr_info *info);
size_t loaded_symbol_count(const struct dl_phdr_info *info);

/* The program header of @type that holds @address, or NULL. */
const Elf64_Phdr *loaded_segment(const struct dl_phdr_info *info, uint32_t type, uintptr_t address);

#pragma GCC visibility pop
