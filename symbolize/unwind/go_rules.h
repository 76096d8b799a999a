/* Rules for Go code, which give the callers that Go's own profiler shows. */
#pragma once

#include "symbolize/elf/go_table.h"
#include "symbolize/unwind/code_map.h"

void go_rules_add(struct code_map *map, const struct elf_file *file, const struct go_table *table);
