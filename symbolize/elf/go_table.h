/* The function table (pclntab) that the runtime of Go 1.18 and later needs, so stripping keeps. */
#pragma once

#include "symbolize/elf/elf_file.h"

struct go_table {
	struct cursor names;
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
};

/* A stretch of a function in which the stack pointer is @size below where it was on entry. */
struct go_frame_size {
	uint64_t start;
	uint64_t end;
	int64_t size;
};

/* Returns -ENOENT if @file has no such table. */
int go_table_find(struct elf_file *file, struct go_table *ret);

/* Functions are in order of address. */
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret);

/* Steps @stretch, which starts zeroed, through @function. Returns false at the end. */
bool go_frame_size_next(const struct go_table *table, struct go_function *function,
			struct go_frame_size *stretch);
