/* Explains, for each file that a process maps, where its unwind rules and names come from. */
#pragma once

#include "symbolize/debug/debug_paths.h"

/* Writes to standard output. Returns 0, or logs a failure and returns an exit status. */
int check_process(uint32_t pid, uint64_t helper_memory_limit, const struct debug_places *places);
