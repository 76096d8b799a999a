/*
 * The samplers of memory profiles. An anonymous or shared page is sampled when the kernel allocates
 * it, and followed until the kernel frees it, whatever call causes either. A page that was there
 * before, as a file's, is sampled at the fault that maps it, and is known by its address.
 */
#pragma once

#include "bpf/programs/capture.bpf.h"
#include "bpf/programs/heap.bpf.h"
#include "bpf/programs/touch.bpf.h"

/* A huge page has sampled pages only at multiples of this, so that freeing it takes few lookups. */
#define HUGE_STRIDE 16
#define MAX_HUGE_PARTS 32

#define TABLE(name, key_type, value_type)        \
	struct {                                 \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(max_entries, 1);          \
		__type(key, key_type);           \
		__type(value, value_type);       \
	} name SEC(".maps")

TABLE(touched_pages, uint64_t, struct page_entry);
TABLE(spaces, uint64_t, struct space_entry);
TABLE(space_keys, uint64_t, uint64_t); /* by mm_struct, until it ends */
TABLE(released, struct released_range, uint64_t);

SHARED_ARRAY(page_queries, struct listed_page, PAGE_QUERIES);

/*
 * A counting Bloom filter of the followed pages, which spares most frees a lookup. A page whose
 * entry the daemon removes stays in it, which costs only time.
 */
SHARED_ARRAY(page_filter, uint32_t, 1);

INLINE uint32_t *page_filter_find(uint64_t page)
{
	return array_get(&page_filter, page * GOLDEN >> (64 - PAGE_FILTER_BITS));
}

INLINE void page_filter_add(uint64_t page, int change)
{
	uint32_t *count = page_filter_find(page);

	if (count)
		ATOMIC_ADD(count, change);
}

/* The daemon is due to tidy up once there are many entries that only it removes. */
INLINE bool table_add(void *table, const void *key, const void *value, bool is_for_daemon)
{
	long result = bpf_map_update_elem(table, key, value, BPF_ANY);

	if (map_is_full(result))
		ATOMIC_ADD(&variables.memory_status.refused, 1);
	if (is_for_daemon)
		ATOMIC_ADD(&variables.memory_status.changes, 1);
	return !(int)result;
}

INLINE uint64_t space_key(struct task_struct *task)
{
	return heap_key(task, 0).process;
}

/* Makes an entry for the address space of the sample's task, unless it has one. */
GLOBAL int space_begin(uint32_t slot, uint64_t address)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct task_struct *task = (void *)address;
	uint64_t mm = task_own_mm(task);
	struct space_entry space = {};

	if (!scratch || bpf_map_lookup_elem(&spaces, &scratch->sample.touch.key.process))
		return 0;
	space.signal = (uint64_t)BPF_CORE_READ(task, signal);
	space.started = space.listed = scratch->sample.header.time;
	space.pid = scratch->sample.pid;
	if (!variables.memory_status.has_listed)
		space.origin = PART_BEFORE;
	else if (BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC)
		space.origin = PART_INHERITED;
	mm_counts_read(mm, space.initial);
	mm_counts_read(mm, space.resident);
	return table_add(&spaces, &scratch->sample.touch.key.process, &space, true) &&
	       table_add(&space_keys, &mm, &scratch->sample.touch.key.process, false);
}

/* Returns the address space of the sample's task, if the daemon may want the sample. */
INLINE struct space_entry *touch_begin(struct scratch *scratch, uint32_t slot,
				       struct task_struct *task)
{
	if (!task_own_mm(task) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ||
	    !sample_begin(scratch, slot, task))
		return NULL;
	scratch->sample.touch.key.process = space_key(task);
	space_begin(slot, (uint64_t)task);
	return map_get(&spaces, &scratch->sample.touch.key.process);
}

/* Returns whether the current task's sample goes on to its stack. */
GLOBAL int touch_prepare(uint32_t slot)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct scratch *scratch = array_get(&scratches, slot);
	struct space_entry *space;
	struct mm_struct___memory *mm;
	uint64_t end;

	if (!scratch)
		return false;
	scratch->sample.touch.key.serial = scratch->sample.header.time = bpf_ktime_get_ns();
	space = touch_begin(scratch, slot, task);
	if (!space)
		return false;
	mm = (void *)BPF_CORE_READ(task, mm);
	end = BPF_CORE_READ(mm, brk);
	if (end > space->highest_break)
		space->highest_break = end;
	scratch->sample.touch.announces = !space->is_announced;
	return true;
}

INLINE bool touch_send(struct scratch *scratch)
{
	scratch->sample.stop =
		user_stack_find(NULL, (void *)bpf_get_current_task(), NULL, scratch) ?:
			user_stack_walk(scratch);
	return sample_send(scratch);
}

/* Fills in the entry for a sample that has been sent, and returns its address space. */
INLINE struct space_entry *touch_describe(uint32_t slot, struct page_entry *entry)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct space_entry *space;

	if (!scratch)
		return NULL;
	entry->space = scratch->sample.touch.key.process;
	entry->serial = scratch->sample.touch.key.serial;
	entry->weight = scratch->sample.weight / config.page_size;
	space = map_get(&spaces, &entry->space);
	if (space)
		space->is_announced = true;
	return space;
}

/* No struct page has such an address. */
INLINE void page_place(uint64_t key, const struct page_entry *entry)
{
	key = key_mix(key, entry->serial) >> 1;
	table_add(&touched_pages, &key, entry, true);
}

/* A huge page may be released in parts, so it is followed by a page in each interval. */
GLOBAL int allocation_follow(uint32_t slot, uint64_t head, uint32_t order)
{
	struct page_entry entry = {};
	struct space_entry *space = touch_describe(slot, &entry);
	uint32_t count = 1U << order % 16, parts = 1, length, first;

	if (!space)
		return 0;
	if (order)
		space->needs_ranges = true;
	if (count > MAX_HUGE_PARTS * HUGE_STRIDE)
		count = MAX_HUGE_PARTS * HUGE_STRIDE;
	length = 1U << config.touch_bits > HUGE_STRIDE ? 1U << config.touch_bits : HUGE_STRIDE;
	if (count > length && entry.weight == 1U << order % 16)
		parts = count / length;
	/* A large process would fill the table with its huge pages' parts. */
	if (task_resident((void *)bpf_get_current_task()) >> SAMPLES_PER_DOUBLING_BITS >
	    2UL * length)
		parts = (parts + 3) / 4;
	length = count / parts;
	first = bpf_get_prandom_u32() % length / HUGE_STRIDE * HUGE_STRIDE;
	entry.weight /= parts;
	for (uint32_t i = 0; i < MAX_HUGE_PARTS && i < parts; i++) {
		uint64_t page;

		entry.offset = first + i * length;
		page = page_after(head, entry.offset);
		if (table_add(&touched_pages, &page, &entry, false))
			page_filter_add(page, 1);
	}
	return 0;
}

SEC("raw_tp/mm_page_alloc")
int lsprofd_page(struct bpf_raw_tracepoint_args *context)
{
	uint32_t slot = bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, slot);

	if (scratch && touch_prepare(slot) && touch_send(scratch))
		allocation_follow(slot, context->args[0], context->args[1]);
	return 0;
}

GLOBAL int file_page_place(uint32_t slot, uint64_t address)
{
	struct page_entry entry = {};
	struct space_entry *space = touch_describe(slot, &entry);
	const struct touch_meter *meter = meter_of(bpf_get_current_task());

	if (!space || !meter)
		return 0;
	space->has_files = true;
	entry.address = address;
	entry.state = PAGE_PLACED;
	entry.page_class = meter->mapped_class == CLASS_FILE ? CLASS_FILE : CLASS_SHARED;
	page_place(address, &entry);
	return 0;
}

/* In a perf event's context, the period and the address follow the registers. */
SEC("perf_event")
int lsprofd_file(const uint64_t *context)
{
	uint32_t slot = config.cpus + bpf_get_smp_processor_id();
	struct scratch *scratch = array_get(&scratches, slot);

	if (scratch && touch_prepare(slot) && touch_send(scratch))
		file_page_place(slot, context[PT_CONTEXT_WORDS + 1]);
	return 0;
}
