/* What is known of some processes' threads at one moment. */
#pragma once

#include "base/hashmap.h"
#include "bpf/abi/abi.h"
#include "proto/profile/frame_kind.h"
#include "symbolize/threads/query.h"

enum dump_state {
	DUMP_RUNNING,
	DUMP_RUNNABLE,
	DUMP_SLEEPING,
	DUMP_UNINTERRUPTIBLE,
	DUMP_STOPPED,
};

enum holder_state {
	HOLDER_UNKNOWN,
	HOLDER_UNRECORDED, /* the type of lock records none */
	HOLDER_READERS,
	HOLDER_GONE, /* the lock names a thread that the process does not have */
	HOLDER_THREAD,
};

struct dump_lock {
	uint64_t address; /* 0 if the thread waits for no known lock */
	uint32_t type;	  /* a string of the profile */
	enum holder_state holder_state;
	struct dump_thread *holder; /* for HOLDER_THREAD; it may not be selected */
};

/* Its texts are strings of the profile. */
struct dump_frame {
	uint32_t name;
	uint32_t file;
	uint32_t line;
	uint32_t module;
	uint32_t kind; /* an enum frame_kind */
};

struct dump_thread {
	uint32_t tid; /* the key */
	struct dump_process *process;
	struct thread_record first;  /* from the first list of threads that had it */
	struct thread_record latest; /* from the last such list */
	uint32_t listing;	     /* the number of that list */
	bool is_candidate;	     /* it was in the first list, and may be selected */
	union comm comm;

	/* Of the moment at which its stack was taken. */
	bool is_captured;
	enum dump_state state;
	uint64_t waited; /* or 0, if that is unknown */
	uint64_t futex;	 /* or 0 */
	uint32_t attempts;
	uint64_t failed_at;  /* when the last attempt was found wanting */
	uint64_t attempt_at; /* no stack from before this time is tried */

	uint32_t name; /* a string of the profile */
	uint32_t wait; /* the same: the label of that name */
	uint32_t stack;
	bool has_stack;	     /* the profile has one */
	bool waits_for_lock; /* whether or not that lock is known */
	enum futex_caller caller;
	struct dump_lock lock;
	bool is_holder;
	bool is_deadlocked;
	uint32_t search; /* the last search for a cycle that has passed it */
};

struct dump_threads {
	VECTOR_FIELDS(struct dump_thread *);
};

struct dump_process {
	uint32_t pid; /* the key */
	bool is_selected;
	bool is_unreadable; /* its threads' names or locks could not be read */
	union comm comm;
	char *executable;	       /* or NULL */
	struct runtime_facts *runtime; /* or NULL */
	uint64_t runtime_base;
	struct dump_threads threads;
};

/* Threads of one process that have the same state and stack. */
struct dump_group {
	struct dump_threads threads;
};

struct dump {
	struct hashmap threads;	  /* all that lsprofd can see, since any may hold a lock */
	struct hashmap processes; /* likewise */
	uint32_t listings;
	uint64_t time; /* by CLOCK_REALTIME */

	struct profile *profile;
	struct interner stacks;		       /* arrays of struct dump_frame, from the leaf */
	struct dump_threads shown;	       /* by pid and tid */
	VECTOR(struct dump_group) groups;      /* by process, and in each the most telling first */
	VECTOR(struct dump_threads) deadlocks; /* each thread waits for the next */
};

void dump_init(struct dump *dump);
void dump_deinit(struct dump *dump);

/* @kernel_state is that of a struct thread_record. */
enum dump_state dump_state_of(uint32_t kernel_state);
const char *dump_state_name(enum dump_state state);

/* Whether the frame has a placeholder for a name, such as libfoo.so+0x10. */
bool dump_frame_is_unnamed(const struct dump *dump, const struct dump_frame *frame);

/* Whether the last list of threads has it. */
static inline bool dump_thread_is_alive(const struct dump *dump, const struct dump_thread *thread)
{
	return thread->listing == dump->listings;
}

static inline bool dump_thread_is_selected(const struct dump_thread *thread)
{
	return thread->is_candidate && thread->process->is_selected;
}

static inline const char *dump_string(const struct dump *dump, uint32_t number)
{
	return profile_string(dump->profile, number);
}

static inline size_t dump_stack_depth(const struct dump *dump, uint32_t stack)
{
	return interner_size(&dump->stacks, stack) / sizeof(struct dump_frame);
}
