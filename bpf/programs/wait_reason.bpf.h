/* Tells what a thread waits for, by its system call and the file that it has passed. */
#pragma once

#include "bpf/programs/system_calls.bpf.h"
#include "bpf/programs/task.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFIFO 0010000

#define TCP_LISTEN 10
#define MAX_SCHEDULE_TIMEOUT INT64_MAX

#define FUTEX_COMMAND 0x7f
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13

/* Whole operations, on a futex that is not private. */
#define FUTEX_WAIT 0
#define FUTEX_WAIT_REALTIME 0x109

/* In glibc, a thread's id lies at this offset from a multiple of this alignment. */
#define TID_OFFSET BY_ARCH(16, 0)
#define TID_ALIGNMENT BY_ARCH(64, 16)
#define MAX_TID (1U << 22)
#define MUTEX_CONTENDED 2

/* The frame of poll or select is within this many stack buffers of the saved registers. */
#define POLL_FRAME_BUFFERS 4

INLINE uint32_t file_type(struct file *file)
{
	return BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
}

INLINE struct sock *file_socket(struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(socket, sk);
}

/* NULL if it is not open. */
INLINE struct file *descriptor_file(struct task_struct *task, uint32_t descriptor)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (descriptor < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(uint64_t),
				      BPF_CORE_READ(table, fd) + descriptor);
	return file;
}

GLOBAL int descriptor_reason(uint64_t key, uint32_t descriptor, uint32_t slot, uint32_t is_blocked)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct file *file = descriptor_file((void *)key, descriptor);
	struct sock *socket;

	if (!scratch)
		return WAIT_OTHER;
	switch (file_type(file)) {
	case S_IFSOCK:
		/* A socket's own timeout ends a wait from an interrupt too. */
		socket = file_socket(file);
		if (scratch->sample.wait.waker == WAKER_INTERRUPT &&
		    BPF_CORE_READ(socket, sk_rcvtimeo) == MAX_SCHEDULE_TIMEOUT &&
		    BPF_CORE_READ(socket, sk_sndtimeo) == MAX_SCHEDULE_TIMEOUT)
			scratch->sample.wait.waker = WAKER_NETWORK;
		return WAIT_NETWORK;
	case S_IFIFO:
		return WAIT_PIPE;
	case S_IFREG:
	case S_IFDIR:
	case S_IFBLK:
		/* Files of /proc and /sys that wait for events are regular too, but interruptible.
		 */
		return is_blocked ? WAIT_DISK : WAIT_OTHER;
	default:
		return WAIT_OTHER;
	}
}

/*
 * The struct poll_wqueues of poll and select is on the kernel stack, and its first entry points
 * back to it. Returns how far below @top it is, or 0.
 */
GLOBAL int poll_queues_find(uint32_t slot, uint64_t top)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct poll_wqueues *queues = NULL;
	uint64_t distance = bpf_core_field_offset(queues->inline_entries[0].wait.private);
	uint64_t start = top - STACK_BUFFER_SIZE;

	if (!scratch ||
	    bpf_probe_read_kernel(scratch->stack_buffer, STACK_BUFFER_SIZE, (void *)start))
		return 0;
	for (int at = STACK_BUFFER_SIZE - 8; at >= 0; at -= 8)
		if (*(uint64_t *)(scratch->stack_buffer + at) + distance == start + at)
			return (int)(STACK_BUFFER_SIZE - at + distance);
	return 0;
}

/* A poll of one connection or one pipe is a read with a timeout, and no event loop. */
GLOBAL int poll_reason(uint32_t slot, uint64_t top)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct poll_wqueues *queues = NULL;
	struct sock *socket;
	struct file *file;

	for (int i = 0; i < POLL_FRAME_BUFFERS && !queues; i++, top -= STACK_BUFFER_SIZE) {
		uint32_t below = poll_queues_find(slot, top);

		queues = below ? (void *)(top - below) : NULL;
	}
	if (!scratch || !queues)
		return WAIT_POLL;
	if (scratch->sample.wait.waker == WAKER_INTERRUPT && !BPF_CORE_READ(queues, triggered))
		scratch->sample.wait.waker = WAKER_TIMER;
	if (BPF_CORE_READ(queues, inline_index) != 1)
		return WAIT_POLL;
	file = BPF_CORE_READ(queues, inline_entries[0].filp);
	if (file_type(file) == S_IFIFO)
		return WAIT_PIPE;
	if (file_type(file) != S_IFSOCK)
		return WAIT_POLL;
	if (scratch->sample.wait.waker == WAKER_INTERRUPT)
		scratch->sample.wait.waker = WAKER_NETWORK;
	socket = file_socket(file);
	return BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN ? WAIT_POLL :
									    WAIT_NETWORK;
}

/* Which interrupt has ended an epoll_wait, by the first file that is ready. Returns an enum waker.
 */
GLOBAL int epoll_waker(uint64_t key, uint32_t descriptor, int timeout)
{
	struct file *file = descriptor_file((void *)key, descriptor);
	struct eventpoll *set = BPF_CORE_READ(file, private_data);
	void *first = BPF_CORE_READ(set, rdllist.next);
	struct epitem *item = NULL;

	if (first == (void *)set + bpf_core_field_offset(set->rdllist))
		return timeout < 0 ? WAKER_INTERRUPT : WAKER_TIMER;
	if (!bpf_core_field_exists(item->ffd.file))
		return WAKER_INTERRUPT;
	item = first - bpf_core_field_offset(item->rdllink);
	return file_type(BPF_CORE_READ(item, ffd.file)) == S_IFSOCK ? WAKER_NETWORK :
								      WAKER_INTERRUPT;
}

/* After a stop, restart_syscall stands for the sleep, poll or futex call whose arguments match. */
INLINE enum call_class restarted_call(struct task_struct *task, const uint64_t *words)
{
	if ((uint64_t)BPF_CORE_READ(task, restart_block.futex.uaddr) != words[PT_FIRST_ARGUMENT] ||
	    words[PT_FIRST_ARGUMENT] < config.page_size)
		return CALL_SLEEP;
	return BPF_CORE_READ(task, restart_block.futex.val) == (uint32_t)words[PT_THIRD_ARGUMENT] ?
		       CALL_FUTEX :
		       CALL_POLL;
}

/*
 * In a stripped glibc, no frame of pthread_join() has a name. It waits for the kernel to clear the
 * other thread's id, which the kernel wakes as a shared futex.
 */
INLINE bool futex_is_join(const uint64_t *words)
{
	uint32_t operation = words[PT_SECOND_ARGUMENT], value = words[PT_THIRD_ARGUMENT];

	return words[PT_FIRST_ARGUMENT] % TID_ALIGNMENT == TID_OFFSET && value > MUTEX_CONTENDED &&
	       value < MAX_TID && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_REALTIME);
}

/* The task's user registers are in scratch->pt_regs, and @top is where the kernel saved them. */
GLOBAL int call_reason(uint32_t slot, uint64_t key, uint64_t top, uint32_t is_blocked)
{
	struct scratch *scratch = array_get(&scratches, slot);
	const uint64_t *words;
	enum call_class class;
	uint64_t number;
	uint32_t command;

	if (!scratch)
		return WAIT_OTHER;
	words = scratch->pt_regs;
	number = (uint32_t)words[PT_SYSTEM_CALL];
	OPAQUE(number);
	if (number >= SYSTEM_CALLS)
		return number == UINT32_MAX ? WAIT_PAGE_FAULT : WAIT_OTHER;
	class = call_classes[number];
	switch (class == CALL_RESTART ? restarted_call((void *)key, words) : class) {
	case CALL_FUTEX:
		if (futex_is_join(words))
			return WAIT_CHILD;
		command = words[PT_SECOND_ARGUMENT] & FUTEX_COMMAND;
		scratch->sample.wait.object = words[PT_FIRST_ARGUMENT];
		return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ? WAIT_LOCK :
									       WAIT_FUTEX;
	case CALL_FUTEX_WAIT:
		scratch->sample.wait.object = words[PT_FIRST_ARGUMENT];
		return WAIT_FUTEX;
	case CALL_FUTEXES:
		return WAIT_FUTEX;
	case CALL_LOCK:
		return WAIT_LOCK;
	case CALL_SLEEP:
		return WAIT_TIMER;
	case CALL_CHILD:
		return WAIT_CHILD;
	case CALL_POLL:
		if (!(uint32_t)words[PT_SECOND_ARGUMENT])
			return WAIT_TIMER;
		return poll_reason(slot, top);
	case CALL_SELECT:
		if (!(uint32_t)words[PT_FIRST_ARGUMENT])
			return WAIT_TIMER;
		return poll_reason(slot, top);
	case CALL_EPOLL:
		if (scratch->sample.wait.waker == WAKER_INTERRUPT)
			scratch->sample.wait.waker = epoll_waker(key, words[PT_FIRST_ARGUMENT],
								 (int)words[PT_FOURTH_ARGUMENT]);
		return WAIT_POLL;
	case CALL_IO_URING:
		return WAIT_POLL;
	case CALL_EVENT:
		return WAIT_CONDITION;
	case CALL_SYNC:
		return WAIT_DISK;
	case CALL_DESCRIPTOR:
		return descriptor_reason(key, words[PT_FIRST_ARGUMENT], slot, is_blocked);
	default:
		return WAIT_OTHER;
	}
}

/* Call it once user_stack_find() has returned @stop. */
INLINE void wait_reason_find(struct scratch *scratch, struct task_struct *task,
			     struct task_struct *typed, bool is_blocked, enum stop stop)
{
	bool is_for_disk = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	struct wait_record *wait = &scratch->sample.wait;
	uint32_t reason = WAIT_OTHER;

	/* The kernel marks a stopped or traced task as frozen too, and the parent of a vfork. */
	if (bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD_PROBED(task, frozen))
		reason = is_blocked ? WAIT_CHILD : WAIT_STOPPED;
	else if (scratch->sample.flags & SAMPLE_KERNEL_THREAD)
		reason = is_blocked || is_for_disk ? WAIT_OTHER : WAIT_CONDITION;
	else if (!stop && !(scratch->sample.flags & SAMPLE_COMPAT))
		reason = call_reason(scratch->slot, (uint64_t)task,
				     address_as_number(task_saved_registers(task, typed)),
				     is_blocked);
	wait->reason = reason == WAIT_OTHER && is_for_disk ? WAIT_DISK : reason;
	if (wait->waker != WAKER_INTERRUPT)
		return;
	if (wait->reason == WAIT_TIMER || wait->reason == WAIT_FUTEX)
		wait->waker = WAKER_TIMER;
	else if (is_for_disk && wait->reason != WAIT_POLL)
		wait->waker = WAKER_DISK;
}
