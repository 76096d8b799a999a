/* What is read from an interpreter's machine code. There is a file for each architecture. */
#pragma once

#include "base/cursor.h"

/* The bit that a function such as "return global->pointer->bit" gives. */
struct nested_bit {
	uint64_t pointer; /* its offset in the global */
	uint64_t flags;	  /* the offset of the bit's word or byte */
	uint64_t bit;
};

/* Where the bytes at @address would lead if they were a direct call, or 0. It is quick. */
uint64_t machine_call_target(struct cursor code, uint64_t address);

/* Returns false if the function is not of that form. */
bool machine_read_nested_bit(struct cursor function, struct nested_bit *ret);
