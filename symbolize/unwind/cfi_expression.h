/* Reduces a DWARF expression to a form that a rule can hold, by symbolic execution. */
#pragma once

#include "base/cursor.h"

#define TERM_NONE (-1)
#define TERM_CFA (-2)

/* base + 8 * index + offset; if @loaded, the word at that address plus @addend. */
struct term {
	int base;
	int index;
	bool loaded;
	uint64_t offset;
	uint64_t addend;
};

struct expression_context {
	uint64_t pc;
	bool starts_with_cfa;
	bool used_pc; /* set when the result holds for this pc only, as in a PLT */
};

/* Returns false if the expression has no such form. */
bool cfi_expression_reduce(struct cursor expression, struct expression_context *context,
			   struct term *ret);
