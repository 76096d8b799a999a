/* What a thread has waited for, and what ended the wait. */
#pragma once

#include "bpf/abi/arch.h"

#define COMM_SIZE 16

union comm {
	char text[COMM_SIZE];
	uint64_t words[COMM_SIZE / 8];
};

/* As far as the kernel can tell. Only the named frames tell what a futex stands for. */
enum wait_reason {
	WAIT_OTHER,
	WAIT_FUTEX,
	WAIT_LOCK,
	WAIT_CONDITION,
	WAIT_NETWORK,
	WAIT_POLL,
	WAIT_DISK,
	WAIT_PIPE,
	WAIT_TIMER,
	WAIT_CHILD,
	WAIT_PAGE_FAULT,
	WAIT_STOPPED,
	WAIT_CPU,
	WAIT_THROTTLED,
	WAIT_REASONS,
};

enum waker {
	WAKER_UNKNOWN,
	WAKER_THREAD,
	WAKER_KERNEL_THREAD,
	WAKER_INTERRUPT,
	WAKER_TIMER,
	WAKER_DISK,
	WAKER_NETWORK,
	WAKERS,
};

/* A thread sleeps, is then throttled, and then waits in a run queue. Each part may be empty. */
struct wait_record {
	uint64_t length;    /* up to the sample's time; 0 if the thread runs */
	uint64_t queued;    /* the last part of @length, in which it could have run */
	uint64_t throttled; /* the first part of @queued, in which its cgroup had no quota */
	uint64_t object;    /* the address of its futex, or 0 */
	union comm waker_name;
	uint32_t waker_tid; /* or 0 */
	uint16_t reason;    /* of the sleep */
	uint16_t waker;
};
