/*
 * Finds the addresses that no call returns to, among those that a library of fibers would plant as
 * a return address: the starts of functions, and labels in short assembly without rules.
 */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

/*
 * Gives RULE_NO_CALL to the code just before each such address. Call it last, since it also fills
 * gaps, with rules that say nothing else. Unless the map @is_whole, its gaps are left unread.
 */
void planted_returns_mark(struct code_map *map, const struct elf_file *file, bool is_whole);
