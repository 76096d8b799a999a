/* Rules for what toolchains leave without CFI. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* With this much code, a file's table is made in parts. */
#define LARGE_CODE (4 * MIB)

/* Call it once the map holds all that the file says about itself. */
void gaps_fill(struct code_map *map, struct elf_file *file);

/*
 * Reads only the code around those of @addresses that are in gaps, and gives rule 0 to what it
 * finds no rule for. If that is too much work, later addresses stay in gaps.
 */
void gaps_fill_near(struct code_map *map, struct elf_file *file,
		    const struct u64_vector *addresses);

/* Whether the code at @address asks for rt_sigreturn at once. Returns its end, or 0. */
uint64_t signal_trampoline_end(const struct elf_file *file, uint64_t address);
