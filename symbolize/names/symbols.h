/* Finds the function of each sampled address, in one pass and with no index of the symbols. */
#pragma once

#include "symbolize/file_facts.h"
#include "symbolize/names/query.h"

/*
 * The first of @files is the program. The others only lend it their symbol tables. @functions is as
 * in struct name_sources.
 */
void symbols_resolve(struct elf_file *const *files, size_t count,
		     const struct function_ranges *functions, struct queries *queries);

/* Of functions that a linker has folded into one, picks the one that DWARF's lines belong to. */
void symbols_follow_dwarf(struct elf_file *const *files, size_t count, struct queries *queries);
