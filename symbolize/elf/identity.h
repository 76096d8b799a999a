/* Which build a file is, what can name its code, and where it says its debug information is. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/file_facts.h"

/* Fills in all of @facts, which starts zeroed, except how much of the code has unwind rules. */
void elf_identify(struct elf_file *file, struct file_facts *facts);

/* Whether @file, with its @facts, is the one that @link asks for. */
bool elf_matches_link(const struct elf_file *file, const struct file_facts *facts,
		      const struct debug_link *link);

/* Its size is 0 if there is none. */
struct build_id elf_build_id(struct elf_file *file);
