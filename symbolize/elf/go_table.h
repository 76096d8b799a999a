/* The function table (pclntab) that the runtime of Go 1.18 and later needs, so stripping keeps. */
#pragma once

#include "symbolize/elf/elf_file.h"

struct go_table {
	uint64_t address;
	struct cursor names;
	struct cursor units; /* for each file of each package, its place in @files */
	struct cursor files;
	struct cursor values;
	struct cursor functions;
	uint64_t function_count;
	uint64_t text;
	uint8_t quantum;
	bool has_start_line;
};

enum go_function_flag {
	GO_TOP_FRAME = 1 << 0,
	GO_WRITES_SP = 1 << 1,
};

struct go_function {
	const char *name;
	uint64_t start;
	uint64_t end;
	uint8_t flags;
	struct cursor frame_sizes; /* failed for code that Go did not compile */
	struct cursor files;
	struct cursor lines;
	struct cursor inlined; /* the number of the inlined call, or -1 */
	uint32_t calls;	       /* where those are in the data of all functions, or UINT32_MAX */
	uint32_t unit;
	uint32_t start_line;
};

/* A range of a function's code in which one of its tables has one value. */
struct go_pc_range {
	uint64_t start;
	uint64_t end;
	int64_t value;
};

/* Returns -ENOENT if @file has no such table. */
int go_table_find(struct elf_file *file, struct go_table *ret);

/* Functions are in order of address. */
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret);

/* The index of the last function that starts at or before @address, or 0. */
uint64_t go_table_search(const struct go_table *table, uint64_t address);

/* Steps @range, which starts zeroed, through the table @values. Returns false at the end. */
bool go_pc_range_next(const struct go_table *table, const struct go_function *function,
		      struct cursor *values, struct go_pc_range *range);

/* The address of the runtime's description of this file, runtime.moduledata, or 0. */
uint64_t go_module_find(const struct elf_file *file, const struct go_table *table);
