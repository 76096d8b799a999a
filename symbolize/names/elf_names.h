/* Names the few addresses of a file that were sampled, from all that can say something of them. */
#pragma once

#include "symbolize/file_facts.h"
#include "symbolize/names/dwarf_names.h"

struct name_sources {
	struct elf_file *program;
	struct elf_file *debug;		  /* or NULL */
	struct elf_file *shared;	  /* or NULL; dwz's file for whichever has the DWARF */
	const struct split_source *split; /* or NULL */
	enum demangling style;
	bool reads_ahead; /* code near the offsets is named too, so that it needs no other read */
	/* As in the file's unwind table; or NULL, and then all its code may have to be read. */
	const struct function_ranges *functions;
};

struct elf_names {
	struct name_sources sources;
	struct elf_file mini;	    /* MiniDebugInfo */
	struct elf_file *tables[3]; /* the files that have symbols */
	size_t table_count;
	struct queries queries;
	struct u64_vector names; /* the demangled name's string, by the symbol's string */
};

/* Uses all sources but DWARF, which may take long. @offsets are in the file, and distinct. */
void elf_names_init(struct elf_names *names, const struct name_sources *sources,
		    const struct u64_vector *offsets);
void elf_names_deinit(struct elf_names *names);

/* Returns -ENOENT if DWARF has nothing to add, or an error of dwarf_names_resolve(). */
int elf_names_add_dwarf(struct elf_names *names, struct dwarf_session *session);

/* Gives @list, which starts zeroed, a range for each offset, and those read ahead. */
void elf_names_list(struct elf_names *names, struct name_list *list);
