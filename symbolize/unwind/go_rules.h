/* Rules for Go code, which give the callers that Go's own profiler shows. */
#pragma once

#include "symbolize/elf/go_table.h"
#include "symbolize/unwind/code_map.h"

/* Adds all functions, or with @parts those in them and the next on each side. */
void go_rules_add(struct code_map *map, const struct elf_file *file, const struct go_table *table,
		  const struct ranges *parts);

/* The offsets of m.curg and g.labels. Returns false if the program never sets a label. */
bool go_label_offsets(const struct elf_file *file, const struct go_table *table, uint16_t *curg,
		      uint16_t *labels);
