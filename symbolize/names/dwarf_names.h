#pragma once

#include "symbolize/elf/dwarf_view.h"
#include "symbolize/names/query.h"
#include "symbolize/names/split_unit.h"

struct dwarf_sources {
	const struct elf_file *program;
	struct elf_file *debug;
	struct elf_file *shared;	  /* what dwz has moved out of @debug, or NULL */
	const struct split_source *split; /* or NULL */
};

/* What libdw has parsed so far. It starts zeroed, and serves any number of reads of one file. */
struct dwarf_session {
	struct dwarf_view views[2];
	Dwarf *dwarf;
	Dwarf *shared;
	size_t rows; /* of the line tables that have been read */
};

void dwarf_session_deinit(struct dwarf_session *session);

/*
 * Gives the queries their lines and inlined calls, and appends up to @read_ahead more, out of
 * order, for the lines around them. Returns -ENOMEM if the DWARF is too large, and -ENOEXEC if it
 * cannot be read.
 */
int dwarf_names_resolve(struct dwarf_session *session, const struct dwarf_sources *sources,
			size_t read_ahead, struct queries *queries);
