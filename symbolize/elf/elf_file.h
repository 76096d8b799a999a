/* An untrusted ELF file in memory. Only the sandboxed reader, and tests, may use this. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "symbolize/elf/unpacked.h"

#define ELF_MAX_SEGMENTS 256

struct elf_file {
	Elf *elf;
	struct cursor image;
	GElf_Ehdr header;
	VECTOR(GElf_Phdr) segments;
	VECTOR(GElf_Phdr) code; /* the executable ones, cut to the file, in order of address */
	struct cursor cached;	/* sections that an earlier read has decompressed */
	VECTOR(struct unpacked_section) unpacked;
	bool was_too_large; /* a section did not fit in memory */
};

struct elf_section {
	struct cursor data; /* failed if there is no such section */
	uint64_t address;
	uint64_t entry_size;
};

struct elf_symbol {
	const char *name;
	uint64_t address;
	uint64_t size;
	uint8_t binding;
	bool is_function;
};

/* @data must outlive @file. Returns -ENOEXEC if it is not a program or a library. */
int elf_file_init(struct elf_file *file, const void *data, size_t size);

/* The same for a file that need hold no code, such as a debug file. */
int elf_file_init_any(struct elf_file *file, const void *data, size_t size);
void elf_file_deinit(struct elf_file *file);

/* As much of the range as the file holds. */
struct cursor elf_range(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Whether it holds 64-bit code for the architecture that lsprofd was built for. */
bool elf_is_native(const struct elf_file *file);

const GElf_Phdr *elf_segment(const struct elf_file *file, uint32_t type);

/* The executable segment that holds @address, or NULL. */
const GElf_Phdr *elf_code_segment(const struct elf_file *file, uint64_t address);

/* From @address to the end of its segment. */
struct cursor elf_memory_at(const struct elf_file *file, uint64_t address);

/* Decompresses the section if need be. */
struct elf_section elf_section(struct elf_file *file, const char *name);

/* The same for the last section, if several have the name. */
struct elf_section elf_last_section(struct elf_file *file, const char *name);

bool elf_has_section(const struct elf_file *file, const char *name);

/* The value of an entry of the dynamic section, and the address of that value; or 0. */
uint64_t elf_dynamic(const struct elf_file *file, int64_t tag);
uint64_t elf_dynamic_address(const struct elf_file *file, int64_t tag);

/* The pointer at @address, as it is once the file is loaded at its own addresses. */
uint64_t elf_pointer_at(const struct elf_file *file, uint64_t address);

struct loaded_words {
	uint64_t address;
	struct u64_vector words;
};

/* The same for up to @count words, as many as the segment has. @ret starts zeroed. */
void elf_load_words(const struct elf_file *file, uint64_t address, size_t count,
		    struct loaded_words *ret);

static inline void loaded_words_deinit(struct loaded_words *loaded)
{
	vector_free(&loaded->words);
}

/* The address of a pointer to @target in writable data, at or after @from, or 0. */
uint64_t elf_find_pointer(const struct elf_file *file, uint64_t target, uint64_t from);

/* Lists, in order and once each, the addresses in its code that its data points at. */
void elf_list_code_pointers(const struct elf_file *file, struct u64_vector *ret);

/* The symbol that the file defines with this name. Its address is 0 if there is none. */
struct elf_symbol elf_variable(const struct elf_file *file, const char *name);
struct elf_symbol elf_function(const struct elf_file *file, const char *name);

/* Visits each named symbol of @file's .symtab and .dynsym that lies in the code of @program. */
void elf_symbols_visit(const struct elf_file *file, const struct elf_file *program,
		       void (*visit)(const struct elf_symbol *symbol, void *context),
		       void *context);

/* Visits each variable that it defines. */
void elf_variables_visit(const struct elf_file *file,
			 void (*visit)(const struct elf_symbol *symbol, void *context),
			 void *context);
