/* How a file's code reaches thread-local storage. */
#pragma once

#include "bpf/abi/label_source.h"
#include "bpf/abi/runtime.h"
#include "symbolize/elf/elf_file.h"

/* A relocation by which the loader tells where a thread-local variable is. */
struct tls_slot {
	enum tls_access access;
	uint64_t address;
	uint64_t symbol; /* its index in .dynsym, or 0 if it is the file's own and has no name */
	uint64_t addend;
};

struct tls_slot_vector {
	VECTOR_FIELDS(struct tls_slot);
};

void tls_slots_list(const struct elf_file *file, struct tls_slot_vector *ret);

/* glibc's files have versioned symbols, and musl has none. */
bool tls_is_for_musl(const struct elf_file *file);

/* The way to a library's own block, wherever the loader puts that. A program needs none. */
struct tls_block tls_block_find(const struct elf_file *file);
