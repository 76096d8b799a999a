/* What heap profiles read of a task: its resident size, seccomp filters and exit status. */
#pragma once

#include "bpf/programs/kernel.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_counter {
	long long count;
};

/* Since Linux 6.2. */
struct mm_struct___percpu {
	struct percpu_counter rss_stat[MEMORY_COUNTERS];
};

struct mm_rss_stat {
	struct {
		long long counter;
	} count[MEMORY_COUNTERS];
};

struct mm_struct___atomic {
	struct mm_rss_stat rss_stat;
	unsigned long hiwater_rss;
};

struct signal_struct___heap {
	unsigned long maxrss;
};

struct task_struct___heap {
	struct signal_struct___heap *signal;
	int exit_code;
	struct {
		int mode;
		struct {
			int counter;
		} filter_count;
	} seccomp; /* with CONFIG_SECCOMP */
};

#pragma clang attribute pop

INLINE bool kernel_counts_pages_per_cpu(void)
{
	struct mm_struct___percpu *mm = NULL;

	return bpf_core_field_exists(mm->rss_stat[0].count);
}

/*
 * One of an address space's counts of pages, by a constant enum memory_counter. It lacks the few
 * pages that a CPU or a thread has yet to add, and so may be negative.
 */
#define mm_count(mm, member)                                                             \
	({                                                                               \
		struct mm_struct___percpu *percpu_ = (void *)(mm);                       \
		struct mm_struct___atomic *atomic_ = (void *)(mm);                       \
		int64_t count_ = 0;                                                      \
                                                                                         \
		if (kernel_counts_pages_per_cpu())                                       \
			count_ = BPF_CORE_READ(percpu_, rss_stat[member].count);         \
		else if (bpf_core_field_exists(atomic_->rss_stat.count[0].counter))      \
			count_ = BPF_CORE_READ(atomic_, rss_stat.count[member].counter); \
		count_;                                                                  \
	})

/* Fills in @counts with each mm_count(), unless the task has no address space. */
INLINE void task_count_pages(struct task_struct *task, int64_t *counts)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	if (!mm)
		return;
	counts[MEMORY_FILE] = mm_count(mm, MEMORY_FILE);
	counts[MEMORY_ANONYMOUS] = mm_count(mm, MEMORY_ANONYMOUS);
	counts[MEMORY_SWAP] = mm_count(mm, MEMORY_SWAP);
	counts[MEMORY_SHARED] = mm_count(mm, MEMORY_SHARED);
}

/* In pages, or 0 if it is not known. */
INLINE uint64_t task_resident(struct task_struct *task)
{
	int64_t counts[MEMORY_COUNTERS] = {}, sum;

	task_count_pages(task, counts);
	sum = counts[MEMORY_FILE] + counts[MEMORY_ANONYMOUS] + counts[MEMORY_SHARED];
	return sum > 0 ? sum : 0;
}

/* In pages, with the programs before an exec. The kernel updates the peak at munmap and exit. */
INLINE uint64_t task_peak(struct task_struct *task)
{
	struct mm_struct___atomic *mm = (void *)BPF_CORE_READ(task, mm);
	uint64_t noted = BPF_CORE_READ((struct task_struct___heap *)task, signal, maxrss);
	uint64_t own = mm ? BPF_CORE_READ(mm, hiwater_rss) : 0;

	return noted > own ? noted : own;
}

INLINE uint32_t task_exit_status(struct task_struct *task)
{
	return BPF_CORE_READ((struct task_struct___heap *)task, exit_code);
}

INLINE uint32_t task_seccomp_mode(struct task_struct *task)
{
	struct task_struct___heap *own = (void *)task;

	return bpf_core_field_exists(own->seccomp.mode) ? BPF_CORE_READ(own, seccomp.mode) : 0;
}

INLINE uint32_t task_filter_count(struct task_struct *task)
{
	struct task_struct___heap *own = (void *)task;

	return bpf_core_field_exists(own->seccomp.filter_count.counter) ?
		       BPF_CORE_READ(own, seccomp.filter_count.counter) :
		       0;
}
