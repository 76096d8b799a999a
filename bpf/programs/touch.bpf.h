/*
 * Chooses the pages that a memory profile samples. This runs at each page fault, and is inlined
 * into the dispatchers.
 */
#pragma once

#include "bpf/programs/memory_kernel.bpf.h"

/* A process's interval grows with its size, so that it has 2^10 samples for each doubling. */
#define SAMPLES_PER_DOUBLING_BITS 10

/* The pages of files are cheap to map and often many, so their interval is 2^2 times as long. */
#define FILE_THINNING 2
#define MAX_INTERVAL_BITS 24

/* More growth than this is not the work of one fault. */
#define MAX_FILE_PAGES_PER_FAULT 2048

/* Before Linux 6.2, a fault that is tried again counts twice among its thread's events. */
#define MAX_EVENTS_PER_FAULT 2

/* Pages that a process maps and may not have allocated. */
struct mapped_counts {
	int64_t file;
	int64_t shared;
};

/*
 * Counts the pages that a thread has touched. One page is chosen at random in each interval of
 * them, so a run of pages is measured to within one interval. Threads may share a meter.
 */
struct touch_meter {
	uint64_t mm;
	uint64_t pages[2]; /* allocated, and mapped from files */
	uint32_t bits;	   /* the interval is 2 to this power, in pages */

	uint8_t mapped_class; /* of the pages that the last fault has mapped */

	/* The kernel's counts after the last fault, of a thread or of an address space. */
	uint16_t events;
	uint64_t counts_owner;
	struct mapped_counts counts;

	uint64_t migrating; /* the task, while it migrates pages; or 0 */
} __attribute__((aligned(CACHE_LINE)));

SHARED_ARRAY(touch_meters, struct touch_meter, 1);

/* What a CPU has done since its last fault. A thread seldom moves in the middle of one. */
struct fault_notes {
	uint8_t has_allocated;
	uint8_t has_mapped; /* a page of a file, or of shared memory */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct fault_notes);
} fault_notes SEC(".maps");

INLINE struct touch_meter *meter_of(uint64_t owner)
{
	return array_get(&touch_meters, owner * GOLDEN >> (64 - METER_BITS));
}

/* The interval also grows while the ring fills, as with the stack copies of a new program. */
INLINE uint32_t interval_bits_choose(struct task_struct *task)
{
	uint64_t size = task_resident(task) >> SAMPLES_PER_DOUBLING_BITS, used = ring_used();
	uint32_t bits = 0;

#pragma unroll
	for (uint32_t step = 16; step; step /= 2) {
		uint32_t shift = (((1UL << step) - 1 - size) >> 63) * step;

		OPAQUE(shift);
		size >>= shift;
		bits += shift;
	}
	if (bits < config.touch_bits)
		bits = config.touch_bits;
	bits += variables.memory_status.thinning;
	if (used > config.ring_size / 4)
		bits += used > config.ring_size / 8 * 3 ? 4 : 2;
	return bits < MAX_INTERVAL_BITS ? bits : MAX_INTERVAL_BITS;
}

INLINE bool point_is_among(uint64_t seed, uint64_t interval, uint32_t bits, uint64_t first,
			   uint64_t count)
{
	uint64_t point = interval << bits | key_mix(seed, interval) * GOLDEN >> 32 >> (32 - bits);

	return point - first < count;
}

/* Counts @count new pages, and returns how many a sample of them stands for, or 0 for no sample. */
INLINE uint64_t touch_weigh(struct task_struct *task, uint64_t mm, uint64_t count, bool is_file)
{
	struct touch_meter *meter = meter_of((uint64_t)task);
	uint64_t seed = config.seed + (uint64_t)task, first;
	uint32_t bits;

	if (!meter)
		return 0;
	if (meter->mm != mm) {
		meter->mm = mm;
		meter->bits = interval_bits_choose(task);
	}
	bits = meter->bits % 32 + is_file * FILE_THINNING;
	first = meter->pages[is_file];
	meter->pages[is_file] = first + count;
	if (!(count >> bits) && !point_is_among(seed, first >> bits, bits, first, count) &&
	    !point_is_among(seed, (first >> bits) + 1, bits, first, count))
		return 0;
	meter->mm = 0;
	return count >> bits ? count : 1UL << bits;
}

INLINE bool kernel_counts_by_thread(void)
{
	return bpf_core_field_exists(((struct task_struct___memory *)0)->rss_stat.events);
}

INLINE struct mapped_counts counts_advance(struct touch_meter *meter, uint64_t owner,
					   struct mapped_counts now)
{
	struct mapped_counts growth = { now.file - meter->counts.file,
					now.shared - meter->counts.shared };
	bool is_known = meter->counts_owner == owner;

	/* Threads that only read a shared meter do not contend for it. */
	if (growth.file || growth.shared || !is_known) {
		meter->counts_owner = owner;
		meter->counts = now;
	}
	return is_known ? growth : (struct mapped_counts){};
}

INLINE struct mapped_counts thread_growth(struct task_struct *task, struct touch_meter *meter)
{
	struct task_struct___memory *own = (void *)task;
	uint32_t events = BPF_CORE_READ(own, rss_stat.events), before = meter->events;
	struct mapped_counts now = { BPF_CORE_READ(own, rss_stat.count[MEMORY_FILE]),
				     BPF_CORE_READ(own, rss_stat.count[MEMORY_SHARED]) };
	struct mapped_counts growth = counts_advance(meter, (uint64_t)task, now);

	meter->events = events;
	if (events - before - 1 < MAX_EVENTS_PER_FAULT)
		return growth;
	return events < MAX_EVENTS_PER_FAULT ? now : (struct mapped_counts){};
}

/* A count moves in steps of 32 pages or more, but only at a fault that maps pages of its class. */
INLINE struct mapped_counts process_growth(uint64_t mm)
{
	struct mapped_counts now = { (int64_t)not_negative(mm_count(mm, MEMORY_FILE)),
				     (int64_t)not_negative(mm_count(mm, MEMORY_SHARED)) };
	struct touch_meter *meter = meter_of(mm);

	return meter ? counts_advance(meter, mm, now) : (struct mapped_counts){};
}

/*
 * The pages that the current task's fault has just mapped, with those around its own, from a file
 * or from shared memory that was there before.
 */
INLINE uint64_t fault_mapped_pages(struct task_struct *task, uint64_t mm, bool has_allocated)
{
	struct touch_meter *meter = meter_of((uint64_t)task);
	struct mapped_counts growth;
	uint64_t count;

	if (!meter)
		return 0;
	growth = kernel_counts_by_thread() ? thread_growth(task, meter) : process_growth(mm);
	count = growth.file > 0 || has_allocated ? growth.file : growth.shared;
	meter->mapped_class = growth.file > 0 ? CLASS_FILE : CLASS_SHARED;
	return count <= MAX_FILE_PAGES_PER_FAULT ? count : 0;
}

/* Hands the weight on to the sampler that the dispatcher calls next. */
INLINE bool touch_choose(struct task_struct *task, uint64_t mm, uint64_t count, bool is_file)
{
	uint64_t weight = touch_weigh(task, mm, count, is_file);
	struct scratch *scratch;

	if (!weight)
		return false;
	scratch = array_get(&scratches, is_file * config.cpus + bpf_get_smp_processor_id());
	if (scratch)
		scratch->sample.weight = weight * config.page_size;
	return scratch;
}
