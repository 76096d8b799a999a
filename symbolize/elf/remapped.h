/* Compares a process's memory with the code that an ELF file would have at the same addresses. */
#pragma once

#include "symbolize/elf/elf_file.h"

/* Memory that is larger is not compared. */
#define MAX_REMAPPED_SIZE (512UL << 20)

struct remapped_range {
	int memory; /* /proc/PID/mem */
	uint64_t start;
	uint64_t end;

	/* Any mapping that the process still has of the file. It shows where the file is loaded. */
	uint64_t neighbour_start;
	uint64_t neighbour_offset;
};

/*
 * Gives the file offset that the range's start is a copy of. Zeros at either end of a page count as
 * padding. Returns -ENOEXEC if the range holds anything else, and -EIO if it cannot be read.
 */
int remapped_offset(const struct elf_file *file, const struct remapped_range *range, uint64_t *ret);
