/* What is read from an interpreter's machine code. There is a file for each architecture. */
#pragma once

#include "symbolize/elf/elf_file.h"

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

/* The longest real constructor that is followed has about 1,200 instructions. */
#define MAX_FOLLOWED_INSTRUCTIONS 8192

struct store {
	uint64_t address;
	uint64_t value;
	uint8_t size; /* 8 at most */
	bool is_known;
};

struct store_vector {
	VECTOR_FIELDS(struct store);
};

/*
 * Lists what the function at @address stores at fixed addresses if it takes no branch. A value is
 * known if it is a constant, an address, or a word of @got.
 */
void machine_list_stores(const struct elf_file *file, uint64_t address,
			 const struct loaded_words *got, struct store_vector *ret);
