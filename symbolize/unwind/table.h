/* A file in, and its unwind table out. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* Adds what the file says about its code: CFI and Go's table. gaps_fill() adds the rest. */
void code_map_add_records(struct code_map *map, struct elf_file *file);

/* Fills in @facts and @table, which start zeroed. */
void unwind_table_build(struct elf_file *file, struct file_facts *facts,
			struct unwind_table *table);
