/* Names the few addresses that were sampled, in one pass and with no index of the symbols. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/file_facts.h"

/* Gives @list, which starts zeroed, a range for each of the ascending file @offsets. */
void elf_names_find(struct elf_file *file, const struct u64_vector *offsets,
		    struct name_list *list);
