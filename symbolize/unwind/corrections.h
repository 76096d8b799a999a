/* Overrides CFI in the few places where toolchains are known to make it wrong. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* @entry is where the kernel starts a program, or 0. */
void corrections_apply(struct code_map *map, const struct elf_file *file, uint64_t entry);
