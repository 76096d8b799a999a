/* A file in, and its unwind table out. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/* A part has the CFI of whole blocks. One takes far less time to read than a reader takes to start.
 */
#define PART_BLOCK_SIZE (16 * KIB)

/* Adds what the file says about its code: CFI and Go's table. gaps_fill() adds the rest. */
void code_map_add_records(struct code_map *map, struct elf_file *file);

/* Whether it has too much code to be read before a sample asks for it. */
bool elf_is_read_in_parts(const struct elf_file *file);

/* Fills in @table, which starts zeroed, the coverage in @facts, and the identity if it lacks that.
 */
void unwind_table_build(struct elf_file *file, struct file_facts *facts,
			struct unwind_table *table);

/* The same for the code at and near @addresses, which ascend. @facts has the identity already. */
void unwind_table_build_part(struct elf_file *file, const struct file_facts *facts,
			     const struct u64_vector *addresses, struct unwind_table *table);
