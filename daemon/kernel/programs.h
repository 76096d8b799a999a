/* Loads the BPF programs of one kind of profile, and connects their maps. Nothing is pinned. */
#pragma once

#include "bpf/abi/heap_probes.h"
#include "daemon/common/budget.h"
#include "daemon/kernel/host_maps.h"
#include "daemon/kernel/runtime_programs.h"
#include "daemon/kernel/sample.h"

#define MAX_CGROUP_SETS 8192

/* What the daemon shares with the programs of one sampler. Each int is a descriptor. */
struct sampler_maps {
	uint32_t sampler; /* its number */
	struct sampler_base base;
	volatile struct sampler_variables *variables;
	int verdicts;
	uint64_t *chosen; /* the bitmaps */

	int ring;
	int timer_program;
	int oom_error; /* why OOM kills go unseen, or 0 */
	size_t slots;
	volatile struct slot_counters *counters;
	int64_t clock_offset; /* from the kernel's times to those of clock_now() */

	int fault_program; /* or 0 */
	int touched_pages;
	int spaces;
	int space_keys;
	int released;
	int space_list; /* the link of the iterator that lists processes */
	int query_program;
	struct listed_page *page_queries;

	int ipis;
	int clocks;
	int clock_slots;
	int sleepers; /* the link of the iterator that lists sleeping threads */
	int threads;  /* with lists_threads, the link of the iterator that lists all threads */

	int live_allocations;
	int heaps;

	int probe_program; /* for uprobes that are perf events */
	int link_program;  /* for links of uprobes */
	int probe_sites;
	int probe_alarms;
	volatile struct probed_process *probed;
};

struct programs;

/*
 * The caller sets the sampler's number, the period, the kind, kernel_stacks and the by_ flags.
 * Forks are followed at once.
 */
int programs_create(struct sampler_config config, const struct budget *budget,
		    const struct host_maps *host, struct programs **ret);
void programs_destroy(struct programs *programs);

const struct sampler_maps *programs_maps(const struct programs *programs);

/* Attaches the programs that follow waits or allocations. Call it once. */
int programs_attach(struct programs *programs);

/* The bytes that its own maps take. Call it before attaching. */
uint64_t programs_measure(const struct programs *programs);

size_t sampler_possible_cpus(void);
