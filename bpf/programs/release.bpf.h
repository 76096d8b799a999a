/*
 * The programs of memory profiles that walk no stack: the dispatchers, those that see memory and
 * address spaces go, and the lists for the daemon.
 */
#pragma once

#include "bpf/programs/dispatch.bpf.h"
#include "bpf/programs/memory.bpf.h"

/* What a call writes to a file in memory is no part of the caller's resident size. */
INLINE bool call_writes(int call)
{
	return call == CALL_WRITE || call == CALL_PWRITE || call == CALL_WRITEV ||
	       call == CALL_FALLOCATE;
}

SEC("raw_tp/mm_page_alloc")
int lsprofd_alloc(struct bpf_raw_tracepoint_args *context)
{
	uint32_t order = context->args[1];
	struct fault_notes *notes;
	struct current current;

	if (!context->args[0] || !allocation_is_for_user(context->args[2], order))
		return 0;
	notes = array_get(&fault_notes, 0);
	if (notes)
		notes->has_allocated = true;
	current = current_read();
	if (!current.mm || !touch_choose(current.task, current.mm, 1UL << order % 16, false) ||
	    call_writes(task_call(current.task)))
		return 0;
	return dispatch(context, &hook_samplers);
}

/* It runs once a fault has been handled. Since Linux 6.2, lsprofd_rss() sees each page mapped. */
SEC("perf_event")
int lsprofd_fault(void *context)
{
	struct fault_notes *notes = array_get(&fault_notes, 0), noted;
	struct current current;
	uint64_t count;

	if (!notes)
		return 0;
	noted = *notes;
	*notes = (struct fault_notes){};
	if (!noted.has_mapped && !kernel_counts_by_thread())
		return 0;
	current = current_read();
	count = fault_mapped_pages(current.task, current.mm, noted.has_allocated);
	return count && touch_choose(current.task, current.mm, count, true) ?
		       dispatch(context, &timer_samplers) :
		       0;
}

INLINE bool space_is_dying(const struct space_entry *space)
{
	struct signal_struct___memory *signal = (void *)space->signal;

	return BPF_CORE_READ(signal, flags) & SIGNAL_GROUP_EXIT;
}

INLINE int migration_note(bool has_begun)
{
	uint64_t task = bpf_get_current_task();
	struct touch_meter *meter = meter_of(task);

	if (meter && (has_begun || meter->migrating == task))
		meter->migrating = has_begun ? task : 0;
	return 0;
}

SEC("raw_tp/mm_migrate_pages_start")
int lsprofd_move(void)
{
	return migration_note(true);
}

/* Linux 5.10 lacks the tracepoint above. Compaction migrates the pages that it has isolated. */
SEC("raw_tp/mm_compaction_isolate_migratepages")
int lsprofd_compact(struct bpf_raw_tracepoint_args *context)
{
	return context->args[3] ? migration_note(true) : 0;
}

SEC("raw_tp/mm_migrate_pages")
int lsprofd_moved(void)
{
	return migration_note(false);
}

/* Whether the task frees pages because it has copied them: it migrates them, or makes huge ones. */
INLINE bool task_moves_pages(struct task_struct *task)
{
	const struct touch_meter *meter = meter_of((uint64_t)task);
	uint32_t flags = BPF_CORE_READ(task, flags);

	if (meter && meter->migrating == (uint64_t)task)
		return true;
	if (flags & PF_KTHREAD)
		return !(flags & (PF_KSWAPD | PF_WQ_WORKER));
	return task_call(task) == CALL_MADVISE &&
	       saved_word(task, PT_THIRD_ARGUMENT) == MADV_COLLAPSE;
}

GLOBAL int page_release(uint64_t page)
{
	struct page_entry *followed = map_get(&touched_pages, &page), entry;
	struct space_entry *space;

	if (!followed)
		return 0;
	entry = *followed;
	if (!(int)bpf_map_delete_elem(&touched_pages, &page))
		page_filter_add(page, -1);
	space = map_get(&spaces, &entry.space);
	if (!space || space->ending == SPACE_REPLACED)
		return 0;
	if (space->ending || space_is_dying(space)) {
		entry.state = PAGE_AT_END;
	} else if (task_moves_pages((void *)bpf_get_current_task())) {
		entry.state = PAGE_PLACED;
		space->needs_ranges = true;
	} else {
		return 0;
	}
	page_describe(page, &entry);
	page_place(page, &entry);
	return 0;
}

INLINE int pages_release(const struct bpf_raw_tracepoint_args *context)
{
	uint64_t count = 1UL << (uint32_t)context->args[1] % 16;

	for (uint32_t i = 0; i < MAX_HUGE_PARTS && (uint64_t)i * HUGE_STRIDE < count; i++) {
		uint64_t page = page_after(context->args[0], (int64_t)i * HUGE_STRIDE);
		const uint32_t *followed = page_filter_find(page);

		if (followed && *followed)
			page_release(page);
	}
	return 0;
}

SEC("raw_tp/mm_page_free")
int lsprofd_release(struct bpf_raw_tracepoint_args *context)
{
	return pages_release(context);
}

/* The first page that leaves a dead address space ends it, while its counts are still whole. */
INLINE void space_end(struct task_struct *task, uint64_t mm)
{
	const uint64_t *key = map_get(&space_keys, &mm);
	struct space_entry *space = key ? map_get(&spaces, key) : NULL;
	struct signal_struct___memory *signal;
	bool is_replaced;

	if (!space || (BPF_CORE_READ((struct mm_struct___memory *)mm, mm_users.counter) &&
		       !space_is_dying(space)))
		return;
	is_replaced = BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) &&
		      (uint64_t)BPF_CORE_READ(task, signal) == space->signal;
	bpf_map_delete_elem(&space_keys, &mm);
	mm_counts_read(mm, space->resident);
	signal = (void *)space->signal;
	space->status = BPF_CORE_READ(signal, group_exit_code);
	space->ended = bpf_ktime_get_ns();
	space->ending = is_replaced ? SPACE_REPLACED : SPACE_EXITED;
}

/* Finds the addresses that the current task's system call releases. Returns false for none. */
INLINE bool call_range(struct task_struct *task, int call, const struct space_entry *space,
		       struct released_range *range)
{
	uint64_t third = saved_word(task, PT_THIRD_ARGUMENT);

	range->start = saved_word(task, PT_FIRST_ARGUMENT);
	range->end = range->start + saved_word(task, PT_SECOND_ARGUMENT);
	if (call == CALL_BRK)
		range->end = space->highest_break;
	else if (call == CALL_MREMAP)
		range->start += third;
	else if (call == CALL_MMAP)
		return saved_word(task, PT_FOURTH_ARGUMENT) & MAP_FIXED;
	else if (call == CALL_MADVISE)
		return third == MADV_DONTNEED || third == MADV_REMOVE || third == MADV_PAGEOUT ||
		       third == MADV_DONTNEED_LOCKED;
	else if (call != CALL_MUNMAP)
		return false;
	return range->start < range->end;
}

INLINE void range_note(struct task_struct *task, uint64_t mm, int call, bool is_file)
{
	const uint64_t *key = map_get(&space_keys, &mm);
	const struct space_entry *space = key ? map_get(&spaces, key) : NULL;
	struct released_range range = {};
	uint64_t now, *known;

	if (!space || !(is_file ? space->has_files : space->needs_ranges) ||
	    !call_range(task, call, space, &range))
		return;
	range.space = *key;
	now = bpf_ktime_get_ns();
	known = map_get(&released, &range);
	if (known)
		*known = now;
	else if (!(int)bpf_map_update_elem(&released, &range, &now, BPF_ANY))
		ATOMIC_ADD(&variables.memory_status.changes, 1);
}

/* It runs when the kernel changes a count of resident pages. */
SEC("raw_tp/rss_stat")
int lsprofd_rss(struct bpf_raw_tracepoint_args *context)
{
	struct fault_notes *notes = array_get(&fault_notes, 0);
	bool is_file = (int)context->args[1] != MEMORY_ANONYMOUS;
	struct current current = current_read();
	struct task_struct *task = current.task;
	uint64_t mm = context->args[0];
	int call;

	if (mm != current.mm) {
		space_end(task, mm);
		return 0;
	}
	call = current_call(current);
	if (call < 0 && notes)
		notes->has_mapped |= is_file;
	if (call < 0)
		return 0;
	/* What a call such as mlock() maps is not the next fault's. */
	if (is_file && !kernel_counts_by_thread())
		process_growth(mm);
	range_note(task, mm, call, is_file);
	return 0;
}

/* After a fork, a page that the parent gives up lives on in the child. */
SEC("raw_tp/sched_process_fork")
int lsprofd_share(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
	uint64_t mm = (uint64_t)BPF_CORE_READ(parent, mm);
	const uint64_t *key = map_get(&space_keys, &mm);
	struct space_entry *space = key ? map_get(&spaces, key) : NULL;

	if (space && (uint64_t)BPF_CORE_READ(child, mm) != mm) {
		space->forked = bpf_ktime_get_ns();
		space->needs_ranges = true;
	}
	return 0;
}

/* Notes the size of each selected process, and sends a sample without a stack for its labels. */
SEC("iter/task")
int lsprofd_spaces(struct bpf_iter__task *context)
{
	uint64_t time = variables.memory_status.listing_time;
	struct task_struct *typed = context->task, *task;
	uint32_t slot = 2 * config.cpus;
	struct scratch *scratch = array_get(&scratches, slot);
	struct space_entry *space;

	if (!typed || !scratch)
		return 0;
	task = (void *)address_as_number(typed);
	scratch->sample.header.time = time - 1;
	space = touch_begin(scratch, slot, task);
	if (!space || space->ending || space->listed == time)
		return 0;
	space->listed = time;
	mm_counts_read(task_own_mm(task), space->resident);
	scratch->sample.touch.announces = true;
	scratch->sample.stop = STOP_NO_USER_STACK;
	space->is_announced |= sample_output(scratch);
	return 0;
}

GLOBAL int page_inspect(uint32_t index)
{
	struct listed_page *page = array_get(&page_queries, index);

	if (!page || !page->key)
		return false;
	if (page->entry.state != PAGE_FOLLOWED)
		return true;
	page_describe(page->key, &page->entry);
	if (!page_is_mapped(page->key, page->entry.offset))
		page->entry.state = PAGE_UNMAPPED;
	return true;
}

/* The daemon runs this by hand, on entries that it has read. A key of 0 ends them. */
SEC("raw_tp")
int lsprofd_pages(void)
{
	for (uint32_t i = 0; i < PAGE_QUERIES && page_inspect(i); i++)
		;
	return 0;
}
