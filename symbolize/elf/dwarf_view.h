/*
 * Shows libdw only the sections that naming needs, already decompressed. It would otherwise
 * decompress them all, write to the file's headers, know no zstd, and look for other files.
 */
#pragma once

#include <elfutils/libdw.h>

#include "symbolize/elf/elf_file.h"

struct dwarf_view {
	struct buffer headers;
	Elf *elf;
};

/* @view starts zeroed, and @file must outlive it. Returns -ENOMEM if a section does not fit. */
int dwarf_view_init(struct dwarf_view *view, struct elf_file *file);
void dwarf_view_deinit(struct dwarf_view *view);

/* Returns NULL if there is no DWARF in it. */
static inline Dwarf *dwarf_view_begin(const struct dwarf_view *view)
{
	return view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
}
