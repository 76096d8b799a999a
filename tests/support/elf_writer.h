/* Makes the odd ELF file that a test needs. Its code is at TEXT_ADDRESS, from TEXT_OFFSET. */
#pragma once

#include "base/vector.h"

#define TEXT_OFFSET 0x1000
#define TEXT_ADDRESS 0x401000
#define TEXT_SIZE 0x1000

struct elf_writer {
	struct buffer text;
	struct buffer frames;
	struct buffer symbols;
	struct buffer strings;
	bool in_debug_frame;
	struct buffer image;
};

void elf_writer_deinit(struct elf_writer *writer);

/* @start counts from the start of the code. The CIE says that the CFA is sp + 8, and the return
 * address below it. */
void elf_writer_add_function(struct elf_writer *writer, uint64_t start, uint64_t size,
			     const uint8_t *program, size_t program_size);

void elf_writer_add_symbol(struct elf_writer *writer, const char *name, uint64_t start,
			   uint64_t size, int binding);

/* Fills in the image. */
void elf_writer_finish(struct elf_writer *writer);
