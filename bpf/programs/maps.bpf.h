/*
 * The maps and the configuration. The daemon sets each size that is 1 here before loading, and
 * replaces those that all samplers share with the maps of daemon/kernel/host_maps.h.
 */
#pragma once

#include "bpf/programs/kernel.bpf.h"
#include "bpf/unwind/code_scan_state.h"

#define RULE_CACHE_SETS 512
#define RECENT_SETS 32
#define STACK_BUFFER_SIZE 1024
#define KERNEL_STACK_SIZE (MAX_KERNEL_FRAMES * sizeof(uint64_t))

/* Each has a section to itself, which the objects of all runtimes share. */
const volatile struct sampler_config config SEC(".rodata.config");
struct sampler_variables variables;

/* Keyed by table and file offset, so that it serves every process that has the file. */
struct cached_rule {
	uint64_t table;
	uint64_t offset;
	struct unwind_rule rule;
};

/* Two ways, which fill one cache line. */
struct rule_set {
	struct cached_rule ways[2];
};

/* A CPU's rate of samples is judged over 2^27 ns, about an eighth of a second. */
#define EPOCH_BITS 27

struct rate_limit {
	uint64_t epoch;
	uint32_t samples;
	uint32_t thinning; /* how often the period has doubled */
};

/* Which of a timer's ticks are dropped, in units of which WHOLE_TICK make one. */
struct tick_drops {
	uint64_t surplus; /* as it was last seen */
	int64_t countdown;
	uint64_t rest;
};

/* At a lowered rate, a CPU's ticks come in strides. One tick of each stands for all of it. */
struct tick_stride {
	uint32_t length;
	uint32_t left;
	uint32_t point; /* the value of @left at which the sample is due */
};

/* A sync point: one moment by the scheduler's clock and by CLOCK_MONOTONIC. */
struct clock_sync {
	uint64_t queue_clock;
	uint64_t time;
};

/*
 * A slot's working memory. Each CPU has a slot, which the kernel lets one program use at a time.
 * For wall time each has a second, in which waits are sampled, and the list of sleepers has the
 * last.
 */
struct scratch {
	uint64_t waiter; /* the task whose sample waits for the self-IPI, or 0 */
	struct tick_drops drops;
	struct tick_stride stride;
	struct rate_limit rate_limit;
	struct clock_sync sync;
	uint64_t since;
	struct heap_notice notice;

	struct registers_record walk;
	struct label_source label_source;
	uint32_t slot;
	uint32_t regions;
	uint32_t depth; /* of both stacks together */
	uint32_t misses;
	volatile uint32_t chunks;
	struct page_region region; /* of the last frame */
	struct unwind_rule rule;
	uint64_t first_stack_pointer;

	/* The code whose frames the runtime's walker takes over, and whether that has run. */
	uint64_t taken_start;
	uint64_t taken_size;
	uint8_t takes_generated; /* the walker takes all generated code too */
	uint8_t has_runs;
	uint8_t is_at_run; /* the native walk waits for the walker */

	/*
	 * The cgroups of the last task seen, since finding them means traversing a list under v1.
	 */
	uint64_t last_css_set;
	uint64_t last_start_time;
	uint64_t last_parent_start_time; /* or 0 */
	uint64_t last_cgroups;
	uint64_t verdict_until;
	uint32_t last_verdict;

	/* The rule cache's sets that the last stack used, by depth. */
	uint16_t recent_sets[RECENT_SETS];
	union {
		uint64_t pt_regs[36];
		struct unwind_state first_state;
	};

	uint64_t word; /* the last that was read from the stack */
	uint64_t stack_buffer_start;
	uint64_t stack_buffer_size;
	uint8_t stack_buffer[STACK_BUFFER_SIZE];

	/* These two are sent as one record. */
	struct sample_record sample;
	uint64_t frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES];

	struct stack_pointers_record stack_pointers;

	union {
		struct code_scan scan;
		struct chunk_record chunk;
		struct cgroup_record cgroup;
		struct labels_record labels;
		struct sleeper_record sleeper;
		struct start_record start;
	};

	struct rule_set cache[RULE_CACHE_SETS] __attribute__((aligned(CACHE_LINE)));
};

/* An array that the daemon can map, which also makes it start on a page boundary. */
#define SHARED_ARRAY(name, value_type, count)           \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_ARRAY);       \
		__uint(map_flags, BPF_F_MMAPABLE);      \
		__uint(max_entries, count);             \
		__uint(key_size, sizeof(uint32_t));     \
		__uint(value_size, sizeof(value_type)); \
	} name SEC(".maps")

/* By slot: a value in a per-CPU map cannot exceed 32 KiB. */
SHARED_ARRAY(scratches, struct scratch, 1);
SHARED_ARRAY(counters, struct slot_counters, 1);
SHARED_ARRAY(pages, union page, SLAB_PAGES);
SHARED_ARRAY(rules, struct unwind_rule, MAX_RULES);
SHARED_ARRAY(chosen, uint64_t[CHOSEN_BLOCK_WORDS], 1);
SHARED_ARRAY(runtimes, struct runtime, MAX_RUNTIMES);
SHARED_ARRAY(defined, uint64_t[KEY_WAYS], KEY_EPOCH_SET + 1);

/* The slabs after the first, by their number. None is ever taken out or replaced. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(uint32_t));
} slabs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_EXECUTABLES);
	__type(key, uint64_t);
	__type(value, struct program_entry);
} programs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct process_entry);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, uint32_t);
} verdicts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} ring SEC(".maps");

/*
 * Functions that are not inlined are global, and take the slot's number where they would take a
 * pointer. The verifier checks such a function once, whatever the loops around its calls, and on
 * Linux 5.10 it may only take scalars.
 */
#define GLOBAL __attribute__((noinline))

/*
 * Every lookup goes through here. The verifier allows no arithmetic on a pointer that may be NULL,
 * and from version 18 clang adds a field's offset before the caller's test. The barrier keeps all
 * uses of the pointer behind this test.
 */
INLINE void *map_get(void *map, const void *key)
{
	void *value = bpf_map_lookup_elem(map, key);

	if (!value)
		return NULL;
	OPAQUE(value);
	__builtin_assume(value);
	return value;
}

/* Linux 5.10 has no atomic operation that fetches, and clang emits one for any stronger order. */
#define ATOMIC_ADD(pointer, amount) ((void)__atomic_fetch_add(pointer, amount, __ATOMIC_RELAXED))

INLINE void *array_get(void *map, uint32_t index)
{
	return map_get(map, &index);
}

/* Before Linux 6.4, only the low half of what an update returns is set. */
INLINE bool map_is_full(long result)
{
	return (int)result == -E2BIG;
}

INLINE bool ring_send(struct scratch *scratch, struct record_header *header, enum record_type type,
		      uint64_t size)
{
	*header = scratch->sample.header;
	header->type = type;
	return !bpf_ringbuf_output(&ring, header, size, BPF_RB_NO_WAKEUP);
}

INLINE uint64_t ring_used(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}
