/* A file in, and its unwind table out. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* Adds what the file says about its code: CFI and Go's table. gaps_fill() adds the rest. */
void code_map_add_records(struct code_map *map, struct elf_file *file);

struct partial_table_callback {
	void (*take)(void *context, const struct file_facts *facts,
		     const struct unwind_table *table);
	void *context;
};

/*
 * Fills in @table, which starts zeroed, and the identity and coverage in @facts. If code without
 * CFI will take long to read, @early first gets a partial table. It may be NULL.
 */
void unwind_table_build(struct elf_file *file, struct file_facts *facts, struct unwind_table *table,
			const struct partial_table_callback *early);
