/* The sections of a .dwo or .dwp file, and the parts of them that belong to one unit. */
#pragma once

#include "symbolize/elf/dwarf_view.h"

struct dwarf_package {
	struct elf_file elf;
	struct dwarf_sections sections;
	struct cursor index; /* failed for a .dwo file */
};

/* @image must outlive @package. Returns -ENOMEM if a section does not fit. */
int dwarf_package_init(struct dwarf_package *package, struct cursor image);
void dwarf_package_deinit(struct dwarf_package *package);

/* Returns false if the index lacks the unit. A .dwo file gives all that it has. */
bool dwarf_package_find(const struct dwarf_package *package, uint64_t id,
			struct dwarf_sections *ret);
