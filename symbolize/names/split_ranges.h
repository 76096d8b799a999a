/*
 * The addresses of a DIE in a split unit. They depend on its skeleton, and libdw joins the two only
 * if it has opened the file itself.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/cursor.h"

/* Each cursor begins at the unit's base in its section. */
struct split_addresses {
	struct cursor info; /* which has the DIEs */
	struct cursor table;
	struct cursor lists; /* .debug_ranges before DWARF 5, and then .debug_rnglists.dwo */
	uint64_t base;
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
};

/* As dwarf_ranges(): @next is 0 at first and then the last result, which is 0 at the end. */
ptrdiff_t split_ranges(const struct split_addresses *unit, Dwarf_Die *die, ptrdiff_t next,
		       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
