/* The kernel's symbols. One thread at a time may use a table; loading takes about 0.1 s. */
#pragma once

#include <stdio.h>

#include "base/interner.h"
#include "symbolize/names/packed_symbols.h"

/*
 * The kernel goes through its list of BPF functions again for each one that it shows, so 12,000
 * take 1.6 s. They come after the modules, from the oldest, and only so many are read.
 */
#define MAX_BPF_SYMBOLS 4096

struct kernel_symbol {
	uint64_t address;
	uint32_t name;
	uint16_t module;
	uint8_t rank; /* among aliases, the lowest is shown; RANK_END only ends the symbol before */
};

struct kallsyms {
	struct packed_symbols built_in;	      /* by their distance from @text_start */
	VECTOR(struct kernel_symbol) symbols; /* the others */
	struct buffer names;
	struct interner modules; /* "kernel" first */
	uint64_t text_start;
	uint64_t text_end;
};

struct kernel_name {
	const char *function; /* NULL if there is none */
	const char *module;
	uint64_t start; /* of a built-in function */
	uint64_t end;
};

/* Whether /proc/kallsyms shows this process the addresses. */
bool kallsyms_is_readable(void);

/* Where the built-in code starts, from the first lines of /proc/kallsyms; or 0 if that is hidden.
 */
uint64_t kallsyms_text_start(void);

/*
 * Fills @table from the text of /proc/kallsyms. That has no sizes, but code stops at @ends. The
 * table keeps any built-in symbols that it has, and the others are replaced.
 */
void kallsyms_load(struct kallsyms *table, FILE *file, const struct u64_vector *ends);
void kallsyms_deinit(struct kallsyms *table);

/* The code that started at @address is gone. */
void kallsyms_remove(struct kallsyms *table, uint64_t address);

/* Valid until the next call. */
struct kernel_name kallsyms_find(struct kallsyms *table, uint64_t address);

static inline bool kallsyms_has_built_in(const struct kallsyms *table)
{
	return table->built_in.blocks.count;
}

/* The built-in kernel's symbols never change; those of modules and BPF programs do. */
static inline bool kallsyms_is_built_in(const struct kallsyms *table, uint64_t address)
{
	return address >= table->text_start && address < table->text_end;
}
