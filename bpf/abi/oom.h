/* What the kernel side reports of a process that the OOM killer has killed. */
#pragma once

#include "bpf/abi/arch.h"

/* In the order of the kernel's counters of a process's pages. */
enum memory_counter {
	MEMORY_FILE,
	MEMORY_ANONYMOUS,
	MEMORY_SWAP,
	MEMORY_SHARED,
	MEMORY_COUNTERS,
};

enum oom_cause {
	OOM_UNKNOWN,
	OOM_HOST,
	OOM_NODES, /* the NUMA nodes of a cpuset or a memory policy */
	OOM_CGROUP,
	OOM_SYSRQ,
	OOM_CAUSES,
};

struct oom_details {
	uint64_t bytes[MEMORY_COUNTERS];
	uint64_t cause;
	uint64_t limit_bytes; /* memory and swap together, or 0 */

	/* Only with OOM_CGROUP: the cgroup whose limit was hit. */
	uint64_t limit_hierarchy;
	uint64_t limit_inode;
};
