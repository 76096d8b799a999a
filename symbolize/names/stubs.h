/* Names code that has no symbol of its own after the function that it stands for. */
#pragma once

#include "symbolize/names/query.h"

/* Gives each query in a PLT the symbol that its stub leads to, with BINDING_STUB. */
void stubs_resolve(struct elf_file *file, struct queries *queries);

/*
 * Some kernels' vDSO exports only a jump to each function. This names the body after the jump. The
 * queries' functions must be known.
 */
void vdso_bodies_resolve(struct elf_file *file, struct queries *queries);
