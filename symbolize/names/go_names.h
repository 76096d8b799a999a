#pragma once

#include "symbolize/names/query.h"

/* Gives each query in Go code its function, lines and inlined calls, from Go's own table. */
void go_names_resolve(struct elf_file *file, struct queries *queries);
