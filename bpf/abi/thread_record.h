/* What the list of all threads says of one. */
#pragma once

#include <stdint.h>

/* Bits of the kernel's state of a task. */
#define THREAD_UNINTERRUPTIBLE 0x2
#define THREAD_STOPPED 0x4
#define THREAD_TRACED 0x8
#define THREAD_NO_LOAD 0x400

/* A call of futex(2), with its first three arguments. */
struct futex_call {
	uint64_t address; /* 0 if the thread is in no such call */
	uint32_t operation;
	uint32_t value;
	uint64_t stack_pointer;
};

/* Without @has_sample, only the ids are set. */
struct thread_record {
	uint32_t tid;
	uint32_t pid;
	uint32_t own_tid;	/* in the thread's own PID namespace */
	uint32_t pid_namespace; /* the inode number of that namespace */
	uint32_t has_sample;	/* the thread may be selected, and a struct sample_record follows */
	uint32_t state;		/* the kernel's; 0 if the thread runs or could run */
	uint64_t time;
	uint64_t idle_length; /* since a sleeping thread last ran; 0 if that is unknown */
	uint64_t switches;
	uint64_t thread_pointer;
	struct futex_call futex;
};
