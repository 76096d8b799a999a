/* Rules for what toolchains leave without CFI. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* Call it once the map holds all that the file says about itself. */
void gaps_fill(struct code_map *map, struct elf_file *file);

/* Whether the code at @address asks for rt_sigreturn at once. Returns its end, or 0. */
uint64_t signal_trampoline_end(const struct elf_file *file, uint64_t address);
