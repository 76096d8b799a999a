/* Rules for what toolchains leave without CFI. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/*
 * Call it once the map holds all that the file says about itself. Before it reads much code, it
 * calls @before_reading, which may be NULL. The ranges that the map has by then are final.
 */
void gaps_fill(struct code_map *map, struct elf_file *file, void (*before_reading)(void *context),
	       void *context);

/* Whether the code at @address asks for rt_sigreturn at once. Returns its end, or 0. */
uint64_t signal_trampoline_end(const struct elf_file *file, uint64_t address);
