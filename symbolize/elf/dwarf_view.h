/*
 * Shows libdw only the sections that naming needs, already decompressed. It would otherwise
 * decompress them all, write to the file's headers, know no zstd, and look for other files.
 */
#pragma once

#include <elfutils/libdw.h>

#include "symbolize/elf/elf_file.h"

enum dwarf_kind {
	DWARF_INFO,
	DWARF_ABBREV,
	DWARF_LINE,
	DWARF_STR,
	DWARF_LINE_STR,
	DWARF_ADDR,
	DWARF_STR_OFFSETS,
	DWARF_RANGES,
	DWARF_RNGLISTS,
	DWARF_ARANGES,
	DWARF_KINDS,
};

struct dwarf_sections {
	struct cursor of[DWARF_KINDS];
};

struct dwarf_view {
	struct dwarf_sections sections;
	struct buffer headers;
	Elf *elf;
};

/* @view starts zeroed, and @file must outlive it. Returns -ENOMEM if a section does not fit. */
int dwarf_view_init(struct dwarf_view *view, struct elf_file *file);

/* The same with other bytes than those of the sections of @file. */
void dwarf_view_init_sections(struct dwarf_view *view, const struct elf_file *file,
			      const struct dwarf_sections *sections);
void dwarf_view_deinit(struct dwarf_view *view);

/* Returns NULL if there is no DWARF in it. */
static inline Dwarf *dwarf_view_begin(const struct dwarf_view *view)
{
	return view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
}
