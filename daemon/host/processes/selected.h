/* Lists the processes that a selection covers at this moment, whether they use a CPU or not. */
#pragma once

#include "daemon/host/processes/process.h"

struct selected_process {
	uint32_t pid;
	union comm comm;
};

struct selected_processes {
	VECTOR_FIELDS(struct selected_process);
};

/*
 * Appends each living process that is in the kernel side's bitmap @chosen, has a chosen thread, or
 * matches by its own names or cgroups, unless it is excluded. It reads /proc, and may block.
 */
void selected_list(const struct processes *processes, const struct selection *selection,
		   const uint64_t *chosen, struct selected_processes *ret);
