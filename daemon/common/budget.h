/* How --memory-limit is shared out. Each part enforces its own share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/profile/kinds.h"

#define BUDGET_BASE (128 * MIB)
#define BUDGET_FURTHER_BASE (64 * MIB) /* for each kind but CPU time */
#define BUDGET_PER_CPU (512 * KIB)
#define BUDGET_SMALLEST_BASE (32 * MIB)

/* Windows beside the daemon's own, for clients of its HTTP server. */
#define MAX_EXTRA_WINDOWS 2

/* The parts that all kinds share. Each kind brings its shares of them. */
struct host_budget {
	size_t perf_buffer; /* on each CPU */
	size_t tables;
	size_t processes;
	size_t names;
	size_t jit_names;
	size_t definitions; /* of interpreted functions */
};

/* The budget of one kind of profile. */
struct budget {
	size_t total;
	struct host_budget host;
	size_t ring;
	size_t waiting_samples;
	size_t window;
	size_t extra_window; /* for each of MAX_EXTRA_WINDOWS */
	size_t tracked;	     /* threads or allocations, in the place of extra windows */
	size_t sleepers;     /* the stacks of sleeping threads */
	size_t unwritten_windows;
};

/*
 * The smallest limit that works with @cpus possible CPUs, for the kinds that have a bit in
 * @kinds_taken.
 */
size_t budget_smallest(size_t cpus, unsigned int kinds_taken);

/* Leaves the ring no larger than @rate samples a second need. */
void budget_fit_ring(struct budget *budget, uint64_t rate);

/*
 * The budget of @kind. A @limit of 0 picks one, within the memory limit of this process's cgroup.
 */
struct budget budget_divide(size_t limit, size_t cpus, unsigned int kinds_taken, enum kind kind);

/* Adds one more kind's shares to @sum. */
void host_budget_add(struct host_budget *sum, const struct host_budget *more);
