/* Names code that has no symbol of its own after the function that it stands for. */
#pragma once

#include "symbolize/names/query.h"

/* Gives each query in a PLT the symbol that its stub leads to, with BINDING_STUB. */
void stubs_resolve(struct elf_file *file, struct queries *queries);

/* The symbol that the stub at @address leads to, or NULL if there is no stub. */
const char *stub_symbol(struct elf_file *file, uint64_t address);

/*
 * Some kernels' vDSO exports only a jump to each function. This names the body after the jump. The
 * queries' functions must be known.
 */
void vdso_bodies_resolve(struct elf_file *file, struct queries *queries);
