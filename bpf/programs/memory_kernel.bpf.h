/* What memory profiles read of pages, address spaces and system calls. */
#pragma once

#include "bpf/programs/heap_task.bpf.h"
#include "bpf/programs/task.bpf.h"

#define GFP_HIGHMEM 0x2
#define GFP_MOVABLE 0x8
#define GFP_WRITE 0x1000
#define GFP_NOWARN 0x2000
#define GFP_NOMEMALLOC 0x80000

#define PF_WQ_WORKER 0x00000020
#define PF_FORKNOEXEC 0x00000040
#define PF_KSWAPD 0x00020000
#define SIGNAL_GROUP_EXIT 0x4

#define MAP_FIXED 0x10
#define MADV_DONTNEED 4
#define MADV_REMOVE 9
#define MADV_PAGEOUT 21
#define MADV_DONTNEED_LOCKED 24
#define MADV_COLLAPSE 25

#ifdef ARCH_X86_64
enum {
	CALL_WRITE = 1,
	CALL_MMAP = 9,
	CALL_MUNMAP = 11,
	CALL_BRK = 12,
	CALL_PWRITE = 18,
	CALL_WRITEV = 20,
	CALL_MREMAP = 25,
	CALL_MADVISE = 28,
	CALL_FALLOCATE = 285,
};
#define PT_CALL PT_ORIG_AX
#define PT_SECOND_ARGUMENT PT_SI
#define PT_THIRD_ARGUMENT PT_DX
#else
enum {
	CALL_FALLOCATE = 47,
	CALL_WRITE = 64,
	CALL_WRITEV = 66,
	CALL_PWRITE = 68,
	CALL_BRK = 214,
	CALL_MUNMAP = 215,
	CALL_MREMAP = 216,
	CALL_MMAP = 222,
	CALL_MADVISE = 233,
};
#define PT_CALL PT_SYSCALLNO
#define PT_SECOND_ARGUMENT 1
#define PT_THIRD_ARGUMENT 2
#endif

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct counter {
	int counter;
};

struct page___memory {
	struct list_head lru; /* bit 0 is set in all but the first page of a huge one */
	uint64_t *mapping;    /* bit 0 is set if it is anonymous */
	unsigned long index;
	unsigned long __folio_index; /* the name of @index from Linux 6.16 */
	struct counter _mapcount;
	struct counter compound_mapcount; /* in a huge page's second page, before Linux 6.3 */
};

struct folio___memory {
	struct counter _entire_mapcount;
};

struct mm_struct___memory {
	struct counter mm_users;
	unsigned long brk;
};

struct signal_struct___memory {
	int group_exit_code;
	unsigned int flags;
};

/* Before Linux 6.2, a thread adds up to 64 faults here before it adds them to its process. */
struct task_rss_stat {
	int events;
	int count[MEMORY_COUNTERS];
};

struct task_struct___memory {
	struct task_rss_stat rss_stat;
	void *vfork_done;
};

#pragma clang attribute pop

INLINE uint64_t saved_word(struct task_struct *task, uint32_t index)
{
	const uint64_t *words = task_saved_registers(task, NULL);
	uint64_t word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), words + index);
	return word;
}

/* The system call that the current task is in, or a negative number. */
INLINE int task_call(struct task_struct *task)
{
	return (int)saved_word(task, PT_CALL);
}

/* The current task. The hooks of each page read it with as few helpers as the kernel allows. */
struct current {
	struct task_struct *task;
	struct task_struct *typed; /* or NULL */
	uint64_t mm;
};

INLINE struct current current_read(void)
{
	struct task_struct *task;

	if (kernel_has_task_pt_regs()) {
		task = bpf_get_current_task_btf();
		return (struct current){ .task = (void *)address_as_number(task),
					 .typed = task,
					 .mm = address_as_number(task->mm) };
	}
	task = (void *)bpf_get_current_task();
	return (struct current){ .task = task, .mm = (uint64_t)BPF_CORE_READ(task, mm) };
}

INLINE int current_call(struct current current)
{
#ifdef ARCH_X86_64
	if (kernel_has_task_pt_regs())
		return (int)((struct pt_regs *)bpf_task_pt_regs(current.typed))->orig_ax;
#endif
	return task_call(current.task);
}

INLINE uint64_t not_negative(int64_t count)
{
	return count > 0 ? count : 0;
}

INLINE void mm_counts_read(uint64_t mm, uint64_t *counts)
{
	counts[CLASS_ANONYMOUS] = not_negative(mm_count(mm, MEMORY_ANONYMOUS));
	counts[CLASS_SHARED] = not_negative(mm_count(mm, MEMORY_SHARED));
	counts[CLASS_FILE] = not_negative(mm_count(mm, MEMORY_FILE));
}

/* A task's own address space, or 0. The child of a vfork has only borrowed one. */
INLINE uint64_t task_own_mm(struct task_struct *task)
{
	if (BPF_CORE_READ(task, flags) & PF_KTHREAD ||
	    BPF_CORE_READ((struct task_struct___memory *)task, vfork_done))
		return 0;
	return (uint64_t)BPF_CORE_READ(task, mm);
}

/*
 * Whether an allocation may be of anonymous or shared memory. Files are read ahead without
 * warnings, and only transparent huge pages keep out of the reserves.
 */
INLINE bool allocation_is_for_user(uint32_t flags, uint32_t order)
{
	if ((flags & (GFP_HIGHMEM | GFP_MOVABLE | GFP_WRITE)) != (GFP_HIGHMEM | GFP_MOVABLE))
		return false;
	return order ? flags & GFP_NOMEMALLOC : !(flags & GFP_NOWARN);
}

INLINE uint64_t page_after(uint64_t page, int64_t count)
{
	return page + count * bpf_core_type_size(struct page___memory);
}

INLINE bool page_is_tail(uint64_t page)
{
	return (uint64_t)BPF_CORE_READ((struct page___memory *)page, lru.next) & 1;
}

/* Whether a huge page is mapped as a whole. Each count begins at -1. */
INLINE bool huge_page_is_mapped(uint64_t head)
{
	struct page___memory *second = (void *)page_after(head, 1);
	struct folio___memory *folio = (void *)head;

	if (bpf_core_field_exists(folio->_entire_mapcount))
		return BPF_CORE_READ(folio, _entire_mapcount.counter) >= 0;
	return BPF_CORE_READ(second, compound_mapcount.counter) >= 0;
}

INLINE bool page_is_mapped(uint64_t page, uint32_t offset)
{
	return BPF_CORE_READ((struct page___memory *)page, _mapcount.counter) >= 0 ||
	       (page_is_tail(page_after(page, 1)) &&
		huge_page_is_mapped(page_after(page, -(int64_t)offset)));
}

/*
 * Fills in a page's class and address. An anonymous page's index is the address at which it was
 * first mapped.
 */
INLINE void page_describe(uint64_t page, struct page_entry *entry)
{
	int64_t offset = page_is_tail(page) ? entry->offset : 0;
	struct page___memory *head = (void *)page_after(page, -offset);
	uint64_t index = bpf_core_field_exists(head->index) ? BPF_CORE_READ(head, index) :
							      BPF_CORE_READ(head, __folio_index);
	bool is_anonymous = (uint64_t)BPF_CORE_READ(head, mapping) & 1;

	entry->page_class = is_anonymous ? CLASS_ANONYMOUS : CLASS_SHARED;
	entry->address = is_anonymous ? (index + offset) * config.page_size : 0;
}
