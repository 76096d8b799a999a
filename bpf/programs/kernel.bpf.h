/*
 * The kernel fields that the programs read, and each way in which they differ between kernels.
 * CO-RE matches them by name when the programs load, so order and gaps do not matter.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/abi/abi.h"

#define E2BIG 7

#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct super_block {
	uint32_t s_dev;
};

struct inode {
	unsigned short i_mode;
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	uint32_t i_ctime_nsec; /* from Linux 6.11 */
};

struct timespec64 {
	long tv_nsec;
};

struct inode___6_6 {
	struct timespec64 __i_ctime;
};

struct inode___old {
	struct timespec64 i_ctime;
};

struct file {
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct sock_common {
	unsigned char skc_state;
};

struct sock {
	struct sock_common __sk_common;
	long sk_rcvtimeo;
	long sk_sndtimeo;
};

struct socket {
	struct sock *sk;
};

struct wait_queue_entry {
	void *private;
};

struct poll_table_entry {
	struct file *filp;
	struct wait_queue_entry wait;
};

struct poll_wqueues {
	int triggered;
	int inline_index;
	struct poll_table_entry inline_entries[1];
};

struct eventpoll {
	struct list_head rdllist;
};

struct epoll_filefd {
	struct file *file;
};

struct epitem {
	struct list_head rdllink;
	struct epoll_filefd ffd;
};

/* The address and the count that poll keeps are in the same places. */
struct restart_block {
	struct {
		uint32_t *uaddr;
		uint32_t val;
	} futex;
};

struct mm_struct {
	struct file *exe_file;
	unsigned long start_code;
	unsigned long start_stack;
	unsigned long arg_start;
	unsigned long arg_end;
	unsigned long env_end;
};

struct vm_struct {
	unsigned int nr_pages;
};

struct kernfs_node {
	const char *name;
	uint64_t id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	int hierarchy_id;
};

/* The first member is @self, so a pointer to it is a pointer to the cgroup. */
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct css_set {
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

struct thread_info {
	int preempt_count; /* arm64 */
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value;
	} uw; /* arm64 */
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct rq {
	uint64_t clock;
};

struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	/* With CONFIG_CFS_BANDWIDTH. An ancestor's throttles count too. */
	int throttle_count;
	uint64_t throttled_clock_self_time; /* from Linux 6.5 */
	uint64_t throttled_clock_pelt_time; /* from Linux 5.19, and in earlier stable kernels */
	uint64_t throttled_clock_task_time;
};

struct sched_entity {
	uint64_t sum_exec_runtime;
	uint64_t prev_sum_exec_runtime;
	struct cfs_rq *cfs_rq; /* with CONFIG_FAIR_GROUP_SCHED, for tasks of any class */
};

struct task_struct {
	unsigned int __state;
	int on_cpu; /* a byte in later kernels */
	int exit_state;
	struct sched_entity se;
	struct signal_struct *signal;
	struct thread_info thread_info;
	void *stack;
	struct vm_struct *stack_vm_area; /* with CONFIG_VMAP_STACK */
	unsigned int flags;
	unsigned int in_execve : 1;
	unsigned int in_iowait : 1;
	unsigned int frozen : 1; /* with CONFIG_CGROUPS */
	struct restart_block restart_block;
	struct files_struct *files;
	struct mm_struct *mm;
	int pid;
	int tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	uint64_t start_time;
	uint64_t self_exec_id;
	char comm[COMM_SIZE];
	unsigned long sas_ss_sp;
	unsigned long sas_ss_size;
	struct css_set *cgroups;
	void *robust_list; /* with CONFIG_FUTEX */
	struct thread_struct thread;
};

/* Linux 5.14 renamed state to __state. */
struct task_struct___old {
	long state;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct pt_regs {
	unsigned long orig_ax; /* x86-64 */
};

/* Linux 6.4 added PF_USER_WORKER, on a bit that had another meaning, together with this field. */
struct kernel_clone_args {
	uint32_t user_worker : 1;
};

#pragma clang attribute pop

/* Linux 5.15 added bpf_task_pt_regs(), whose argument comes from a helper of 5.11. */
enum bpf_func_id___lsprofd {
	BPF_FUNC_task_pt_regs___lsprofd = 175
};

#define PREFETCH_FIELD(field) ((void)*(volatile typeof(field) *)&(field))

INLINE bool kernel_has_task_pt_regs(void)
{
	return bpf_core_enum_value_exists(enum bpf_func_id___lsprofd,
					  BPF_FUNC_task_pt_regs___lsprofd);
}

/*
 * Reads through helpers would each wait for their own cache miss. Where the kernel lets a program
 * load from the current task, this prefetches all the fields that a sample needs.
 */
INLINE void task_prefetch(void)
{
	struct task_struct *task;

	if (!kernel_has_task_pt_regs())
		return;
	task = bpf_get_current_task_btf();
	PREFETCH_FIELD(task->flags);
	PREFETCH_FIELD(task->pid);
	PREFETCH_FIELD(task->start_time);
	PREFETCH_FIELD(task->self_exec_id);
	PREFETCH_FIELD(task->comm[0]);
	PREFETCH_FIELD(task->cgroups);
	PREFETCH_FIELD(task->group_leader);
	if (bpf_core_field_exists(task->thread.fsbase))
		PREFETCH_FIELD(task->thread.fsbase);
	PREFETCH_FIELD(task->thread_pid->level);
}

/*
 * A typed pointer can be neither hashed nor given to a global function. This instruction does
 * nothing, but the verifier takes its result for a number.
 */
INLINE uint64_t address_as_number(const void *typed)
{
	uint64_t address = (uint64_t)typed;

	__asm__ volatile("%0 = le64 %0" : "+r"(address));
	return address;
}

/* @typed is from a program's context, so it is read without a helper. */
INLINE uint32_t task_state(struct task_struct *typed)
{
	if (bpf_core_field_exists(typed->__state))
		return typed->__state;
	return ((struct task_struct___old *)typed)->state;
}

/* The clock of a task's run queue. The scheduler sets it before it queues or runs the task. */
INLINE uint64_t task_queue_clock(struct task_struct *typed)
{
	if (bpf_core_field_exists(typed->se.cfs_rq))
		return typed->se.cfs_rq->rq->clock;
	return bpf_ktime_get_ns();
}

INLINE bool kernel_has_throttling(void)
{
	struct cfs_rq *queue = NULL;

	return bpf_core_field_exists(queue->throttle_count);
}

#define READ_TYPED(typed, field) ((typed)->field)

/* The sum of a run queue's throttles that have ended. @read is READ_TYPED or BPF_CORE_READ. */
#define QUEUE_THROTTLED_TIME(read, queue)                            \
	(bpf_core_field_exists((queue)->throttled_clock_self_time) ? \
		 read(queue, throttled_clock_self_time) :            \
	 bpf_core_field_exists((queue)->throttled_clock_pelt_time) ? \
		 read(queue, throttled_clock_pelt_time) :            \
		 read(queue, throttled_clock_task_time))

/*
 * How long the task has run since it last got a CPU, to within a tick. For a real-time task it is
 * too long.
 */
INLINE uint64_t task_run_length(struct task_struct *task)
{
	return BPF_CORE_READ(task, se.sum_exec_runtime) -
	       BPF_CORE_READ(task, se.prev_sum_exec_runtime);
}

/* The flags of threads that belong to a process but never run its code: io_uring's and vhost's. */
INLINE uint32_t kernel_worker_flags(void)
{
	struct kernel_clone_args *arguments = NULL;

	return PF_IO_WORKER | (bpf_core_field_exists(arguments->user_worker) ? PF_USER_WORKER : 0);
}

/* The value of a perf_event program's context: the interrupted registers come first. */
struct bpf_perf_event_data {
	uint64_t words[34];
};

/* The nanoseconds of an inode's change time, or 0. Above them, Linux 6.13 keeps a flag. */
INLINE uint32_t inode_change_stamp(struct inode *inode)
{
	struct inode___6_6 *renamed = (void *)inode;
	struct inode___old *old = (void *)inode;

	if (bpf_core_field_exists(inode->i_ctime_nsec))
		return BPF_CORE_READ(inode, i_ctime_nsec) & INT32_MAX;
	if (bpf_core_field_exists(renamed->__i_ctime))
		return BPF_CORE_READ(renamed, __i_ctime.tv_nsec);
	return bpf_core_field_exists(old->i_ctime) ? BPF_CORE_READ(old, i_ctime.tv_nsec) : 0;
}
