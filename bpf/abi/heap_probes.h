/* What the daemon and the kernel side share for a heap that is sampled by uprobes. */
#pragma once

#include <stdint.h>

#define MAX_PROBED_PROCESSES 16
#define MAX_PROBE_SITES 512 /* in one process */

/* Every call traps anyway, so samples can be far denser than the library's. */
#define PROBE_DEFAULT_INTERVAL 4096

enum probe_role {
	/* The first instruction of a function with the arguments of the one that is named. */
	PROBE_MALLOC,
	PROBE_CALLOC,
	PROBE_REALLOC,
	PROBE_REALLOCARRAY,
	PROBE_MEMALIGN,
	PROBE_POSIX_MEMALIGN,
	PROBE_FREE,

	PROBE_RETURN,	 /* a return instruction */
	PROBE_TAIL_CALL, /* a jump that may go to memset(), which returns its first argument */
	PROBE_ROLES,
};

/* Each probed process also has a site at the address 0, by which other programs find it. */
struct probe_site_key {
	uint64_t pid;
	uint64_t address;
};

struct probe_site {
	uint64_t hits; /* roughly, since CPUs race */
	uint32_t role;
	uint32_t process; /* its place in the array of processes */
};

enum probe_stop {
	PROBE_STOP_NONE,
	PROBE_STOP_COST,
	PROBE_STOP_EXEC,
	PROBE_STOP_FORK, /* the probes could not be kept out of its children */
	PROBE_STOP_ASKED,
};

/* Times are the kernel's. */
struct probed_process {
	/* The daemon sets these. */
	uint64_t interval;
	uint64_t trap_time; /* the least that a hit costs */
	uint64_t cpus;	    /* that the process may run on */
	uint64_t attached_at;
	uint64_t is_counting; /* all probes are in place */

	uint64_t stop; /* an enum probe_stop; only the cost is counted after it */
	uint64_t stopped_at;
	uint64_t has_forked; /* since the daemon last looked */

	uint64_t hits;
	uint64_t cost;
	uint64_t calls;	    /* that allocate, without nested ones */
	uint64_t abandoned; /* calls that were not seen to return */

	/* Token buckets; see bpf/programs/probe_cost.bpf.h. */
	int64_t paid_until;
	int64_t overdraft_until;
};
