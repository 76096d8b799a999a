/*
 * What the peeker can be asked about a process's threads and locks. The answer is a series of
 * notes. Each is a struct thread_note, the thread's name and the lock's type. Both texts are
 * terminated, and may be empty.
 */
#pragma once

#include "bpf/abi/thread_record.h"
#include "symbolize/runtimes/runtime_facts.h"

#define MAX_QUERIED_WAITS 32

/* In bytes, for a name or a type. */
#define MAX_THREAD_TEXT 256

enum thread_query_type {
	QUERY_NONE,
	QUERY_THREADS, /* all threads that the runtime knows, with the locks that it knows of */
	QUERY_LOCKS,   /* the locks behind some futexes */
};

/* Who has called futex(2), as far as the names of a thread's frames tell. */
enum futex_caller {
	CALLER_OTHER,
	CALLER_GLIBC,
	CALLER_RWLOCK,
};

struct futex_wait {
	struct futex_call call;
	uint32_t own_tid;
	uint32_t caller;
};

struct thread_query {
	uint32_t type;
	uint32_t wait_count;
	struct thread_layout layout;
	struct futex_wait waits[MAX_QUERIED_WAITS];
};

enum thread_id_type {
	ID_UNKNOWN,    /* a lock records its holder, but not in a way that leads to a thread */
	ID_UNRECORDED, /* the type of lock records no holder */
	ID_READERS,    /* readers hold the lock, and it only counts them */
	ID_TID,	       /* in the process's own PID namespace */
	ID_PTHREAD,    /* a pthread_t */
};

struct thread_id {
	uint64_t type;
	uint64_t value;
};

struct thread_note {
	struct thread_id thread;
	uint64_t lock; /* the address of the lock that the thread waits for, or 0 */
	struct thread_id holder;
};
