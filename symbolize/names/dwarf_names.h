#pragma once

#include "symbolize/names/query.h"

/*
 * Gives the queries their lines and inlined calls, and appends up to @read_ahead more, out of
 * order, for the lines around them. @shared holds what dwz has moved out of @debug, and may be
 * NULL. Returns -ENOMEM if the DWARF is too large, and -ENOEXEC if it cannot be read.
 */
int dwarf_names_resolve(const struct elf_file *program, struct elf_file *debug,
			struct elf_file *shared, size_t read_ahead, struct queries *queries);
