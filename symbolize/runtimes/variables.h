/* A quick test by which most files are seen to hold no interpreter. */
#pragma once

#include "symbolize/elf/elf_file.h"

/*
 * Whether the file defines a variable of this name, whose size is from @least to @most. Only the
 * names of such variables are read, which spares a large program's many megabytes of names.
 */
bool variable_exists(struct elf_file *file, const char *name, uint64_t least, uint64_t most);

/* The same for a variable of one size, among those that the file exports. */
bool variable_is_exported(struct elf_file *file, const char *name, uint64_t size);
