/* The BPF maps that describe the host. The programs of all kinds of profile read the same ones. */
#pragma once

#include <stddef.h>

#include "bpf/abi/abi.h"

enum host_map {
	MAP_PAGES, /* the first slab */
	MAP_SLABS,
	MAP_RULES,
	MAP_RUNTIMES,
	MAP_DEFINED,
	MAP_PROCESSES,
	MAP_PROGRAMS,
	HOST_MAPS,
};

struct host_maps {
	union page *pages; /* only the first slab is there from the start */
	uint32_t page_count;
	struct unwind_rule *rules;
	struct runtime *runtimes;
	uint64_t *defined;
	uint32_t max_processes;

	int fds[HOST_MAPS];

	uint64_t seed;	      /* of the keys of programs and interpreted functions */
	int64_t clock_offset; /* from the kernel's times to those of clock_now() */
};

/* @table_memory is the most that unwind tables and mapping sets may take. */
int host_maps_create(size_t table_memory, struct host_maps **ret);
void host_maps_destroy(struct host_maps *maps);

/*
 * Backs the pages of slab @number, and returns its descriptor. The programs see the slab once it is
 * in the map of slabs, and putting it there waits for an RCU grace period.
 */
int host_maps_make_slab(const struct host_maps *maps, uint32_t number);

/* The bytes that the maps take, without further slabs. */
uint64_t host_maps_measure(const struct host_maps *maps);

/* The bytes that the kernel says any map takes. */
uint64_t map_memory(int map);
