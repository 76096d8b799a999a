/*
 * Before version 15, LLVM's CFI for arm64 holds only at calls: it describes a prologue at its end,
 * and no epilogue. This follows such functions' code, and corrects the rules in between.
 */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

void coarse_cfi_refine(struct code_map *map, const struct elf_file *file);
