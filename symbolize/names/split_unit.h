/* Finds the split unit that a skeleton unit stands for: in the package, or else in its .dwo file.
 */
#pragma once

#include "symbolize/debug/split_link.h"
#include "symbolize/elf/dwarf_package.h"
#include "symbolize/file_facts.h"
#include "symbolize/names/split_ranges.h"

/* The files that may be a link's target. A zeroed one is empty. */
struct split_files {
	size_t count;
	struct open_file files[MAX_SPLIT_CANDIDATES];
	struct cursor images[MAX_SPLIT_CANDIDATES];
};

/* Where those come from. */
struct split_source {
	void (*fetch)(const struct split_source *source, const struct split_link *link,
		      struct split_files *ret);
	void (*release)(const struct split_source *source, struct split_files *files);
	int socket;
};

/* It starts zeroed but for its source, which may be NULL. */
struct split_finder {
	const struct split_source *source;
	bool has_looked_for_packages;
	struct split_files package_files;
	struct dwarf_package packages[MAX_SPLIT_CANDIDATES];
};

struct split_unit {
	Dwarf_Die die;
	struct split_addresses addresses;

	const struct split_source *source;
	struct split_files files;
	struct dwarf_package file;
	struct dwarf_view view;
	Dwarf *dwarf;
};

/*
 * @unit starts zeroed, and needs split_unit_deinit() in any case. @sections are those of @skeleton.
 * Returns -ENOENT if that is no skeleton or no file has its id, and -ENOMEM if one is too large.
 */
int split_unit_init(struct split_unit *unit, struct split_finder *finder, Dwarf_Die *skeleton,
		    const struct dwarf_sections *sections);
void split_unit_deinit(struct split_unit *unit);

void split_finder_deinit(struct split_finder *finder);
