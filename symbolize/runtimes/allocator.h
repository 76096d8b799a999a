/* Finds the instructions of a file's allocator on which uprobes can follow its calls. */
#pragma once

#include "bpf/abi/heap_probes.h"
#include "symbolize/elf/elf_file.h"

struct allocator_site {
	uint64_t offset; /* in the file */
	uint64_t role;	 /* an enum probe_role */
};

struct allocator_sites {
	VECTOR_FIELDS(struct allocator_site);
};

/*
 * Gives sites in order of offset, or none unless the file defines a malloc and a free. Returns
 * -EFBIG if the allocator has too much code to follow, or more than MAX_PROBE_SITES.
 */
int allocator_sites_find(struct elf_file *file, struct allocator_sites *ret);
