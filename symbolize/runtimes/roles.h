/* Finds the functions of an interpreter whose native frames are replaced by interpreted ones. */
#pragma once

#include "symbolize/runtimes/runtime_facts.h"
#include "symbolize/unwind/cfi_records.h"

/* The function that holds @address, or NULL. */
const struct cfi_function *function_at(const struct cfi_records *records, uint64_t address);

/* Gives @role to the code from @address up to @end. Returns whether the range was added. */
bool role_range_add(struct runtime_facts *facts, const struct elf_file *file, uint64_t address,
		    uint64_t end, enum code_role role);

/* Gives @role to a function, and to the parts of it that the compiler has moved elsewhere. */
void role_give(struct runtime_facts *facts, struct elf_file *file,
	       const struct cfi_records *records, const struct cfi_function *function,
	       enum code_role role);
