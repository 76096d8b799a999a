/* Loads the BPF programs of one kind of profile, and connects their maps. Nothing is pinned. */
#pragma once

#include "daemon/common/budget.h"
#include "daemon/kernel/sample.h"

#define MAX_CGROUP_SETS 8192

/* What the daemon shares with the programs. Each int is a descriptor. */
struct shared_maps {
	union page *pages; /* only the first slab is there from the start */
	uint32_t page_count;
	int slabs;
	struct unwind_rule *rules;
	int processes;
	uint32_t max_processes;
	int verdicts;
	uint64_t *chosen; /* the bitmaps */
	struct runtime *runtimes;
	uint64_t *defined;
	int programs;

	int ring;
	volatile uint64_t *copy_wake_gap;
	int timer_program;
	size_t slots;
	volatile struct slot_counters *counters;
	int64_t clock_offset; /* from the kernel's times to those of clock_now() */

	int ipis;
	int clocks;
	int clock_slots;
	int sleepers; /* the link that lists them */
	volatile uint64_t *shortest_sleep;
	const volatile uint64_t *clocks_refused;

	int live_allocations;
	int heaps;
	volatile struct heap_status *heap_status;
};

struct programs;

/* The caller sets the period, the kind, kernel_stacks and the by_ flags. Forks are followed at
 * once. */
int programs_create(struct sampler_config config, const struct budget *budget,
		    struct programs **ret);
void programs_destroy(struct programs *programs);

const struct shared_maps *programs_maps(const struct programs *programs);

/* Attaches those that follow waits or allocations. Call it once. */
int programs_attach(struct programs *programs);

/*
 * Backs the pages of slab @number, and returns its descriptor. The programs see it once it is in
 * the map of slabs, and putting it there waits for an RCU grace period.
 */
int programs_make_slab(const struct shared_maps *maps, uint32_t number);

/* The bytes that the maps take, without further slabs. Call it before attaching. */
uint64_t programs_measure(const struct programs *programs);

size_t sampler_possible_cpus(void);
