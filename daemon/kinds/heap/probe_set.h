/* The uprobes in one process. One thread at a time may use a set. */
#pragma once

#include "daemon/kernel/programs.h"
#include "daemon/kinds/heap/allocators.h"

/* A link or a perf event, which holds the probes of some sites of an allocator. */
struct probe_handle {
	int fd;
	const struct allocator *allocator;
	size_t first;
	size_t count;
	uint64_t hits;
};

struct probe_set {
	uint32_t pid;
	struct allocators allocators;
	const struct sampler_maps *maps;
	volatile struct probed_process *shared; /* NULL unless it has been attached */
	VECTOR(struct probe_handle) handles;
	bool has_links;
	uint64_t forked_at;
};

/*
 * @number is the set's place among the kernel side's processes. Returns an error of
 * daemon/kernel/uprobes.h, with nothing attached.
 */
int probe_set_attach(struct probe_set *set, const struct sampler_maps *maps, uint32_t number,
		     uint64_t interval, uint64_t trap_time);

/* For a process that has forked: puts new links or perf events in the place of its links. It
 * blocks. */
int probe_set_replace_links(struct probe_set *set);

/* Takes all probes out, the busiest first. It blocks. */
void probe_set_detach(struct probe_set *set);

void probe_set_deinit(struct probe_set *set);
