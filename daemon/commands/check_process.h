/* lsprofd check --pid: where the unwind rules and names of each mapped file come from. */
#pragma once

#include "daemon/common/json.h"
#include "daemon/inspect/debug_search.h"

/* Appends the findings to the array @processes. Returns 0, or logs and returns an exit status. */
int check_process(uint32_t pid, uint64_t helper_memory_limit, const struct debug_places *places,
		  json_t *processes);

/* Prints one element of @processes. */
void check_process_print(const json_t *process);
