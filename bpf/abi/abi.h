/* What the kernel programs and the daemon exchange. Process ids are as the daemon sees them. */
#pragma once

#include "bpf/abi/heap.h"
#include "bpf/abi/label_source.h"
#include "bpf/abi/memory.h"
#include "bpf/abi/oom.h"
#include "bpf/abi/pages.h"
#include "bpf/abi/process_start.h"
#include "bpf/abi/runtime.h"
#include "bpf/abi/wait.h"

#define MAX_USER_FRAMES 4096
#define MAX_KERNEL_FRAMES 127

/* The kernel's PID_MAX_LIMIT. */
#define MAX_PIDS (4 * 1024 * 1024)

/* A stack is copied in aligned chunks, leaving out those that are not in memory. */
#define STACK_CHUNK_SIZE 4096
#define MAX_STACK_CHUNKS 64

#define MAX_CGROUP_DEPTH 32
#define MAX_CGROUP_HIERARCHIES 16

/* Distinct builds of interpreters, numbered from 1, and the executables that run them. */
#define MAX_RUNTIMES 512
#define MAX_EXECUTABLES 1024

/*
 * A set-associative cache of the keys of interpreted functions whose definitions have been sent.
 * The daemon clears it to get all definitions again.
 */
#define KEY_WAYS 4
#define KEY_SETS 16384

/* One more set follows them. Its first word counts how often they have all been cleared. */
#define KEY_EPOCH_SET KEY_SETS

#define FRAMES_PER_RECORD 256

/* The most bytes or objects that one heap notice may claim. */
#define MAX_HEAP_AMOUNT (1UL << 42)

/* One sampler for each kind of profile, and during a reload one more to replace it. */
#define MAX_SAMPLERS 8

struct sampler_config {
	uint64_t ring_size;
	uint64_t seed; /* of keys, so that no program can choose one */
	uint64_t period;
	uint32_t wait_rate; /* the most waits that a CPU samples in a second */
	uint32_t cpus;
	uint32_t page_size;
	uint32_t oom_slot;	/* the slot in which OOM kills are reported */
	uint32_t pid_namespace; /* its inode number, or 0 for the initial one */
	uint32_t sampler;	/* its number among those that share the host's maps */
	uint8_t is_wall;
	uint8_t is_heap;
	uint8_t kernel_stacks;
	uint8_t lists_threads;
	uint8_t is_memory;
	uint8_t touch_bits; /* the least interval of a memory profile is 2^touch_bits pages */
	uint8_t cgroup_v1;  /* there are hierarchies besides the unified one */
	uint8_t by_process; /* processes are chosen in the pid bitmap */
	uint8_t by_thread;  /* threads are chosen in the tid bitmap */
	uint8_t by_cgroup;  /* processes are chosen by their cgroups */
	uint8_t by_name;    /* processes are chosen by name, which only the daemon can match */
	uint8_t is_probed;  /* some heaps are sampled by uprobes */
};

#define FRAME_RECORD_USERS 1024
#define NATIVE_PROCESSES 1024

/* What all programs of one kind of profile share beside their maps. The daemon maps it too. */
struct sampler_variables {
	uint64_t has_runtimes; /* the daemon has installed the sampler of one */
	uint64_t thinning;     /* how often the CPU limit has halved the rate */

	/* When any CPU last sent a stack copy. A lost update costs one wake-up. */
	uint64_t last_copy_time;
	/* Copies closer together than this do not wake the daemon, which is polling by then. */
	uint64_t copy_wake_gap;

	/* The daemon lists the waits that have lasted this long, and counts them up to that time.
	 */
	uint64_t shortest_sleep;
	uint64_t sleepers_listed_at;
	uint64_t clocks_refused; /* threads that found the map of clocks full */

	struct heap_status heap_status;

	uint64_t oom_chosen;	 /* the task that the OOM killer last chose */
	uint64_t oom_kills_lost; /* to a full ring */
	struct memory_status memory_status;

	/* The rest are direct-mapped caches. */
	uint64_t recent_programs[MAX_EXECUTABLES];     /* versions whose stacks have been copied */
	uint64_t native_generations[NATIVE_PROCESSES]; /* of processes that have no runtime */
	uint64_t frame_record_users[FRAME_RECORD_USERS]; /* processes whose JIT keeps records */
	/* A torn entry does no harm, since the stack has to confirm it. */
	struct shared_frame_user shared_frame_users[FRAME_RECORD_USERS];
};

/* Two bitmaps with one bit for each id: first that of pids, then that of tids. */
#define CHOSEN_BLOCK_WORDS 512
#define CHOSEN_BLOCKS (2 * MAX_PIDS / 64 / CHOSEN_BLOCK_WORDS)
#define CHOSEN_THREAD(tid) (MAX_PIDS + (tid))

/* A process's identity changes when its pid is reused and when it calls exec. */
struct process_identity {
	uint64_t start_time;
	uint64_t exec_id;
};

enum ignored {
	IGNORED_NOT,
	IGNORED_UNLESS_CHOSEN, /* by one of the bitmaps */
	IGNORED_ALWAYS,
};

/* A word has an enum ignored for each sampler. */
#define IGNORED_BITS 2
#define IGNORED_MASK ((1U << IGNORED_BITS) - 1)

/* What the daemon has published about a process, by pid. */
struct process_entry {
	struct process_identity identity;
	uint64_t generation; /* of the mapping set; never reused, and never 0 */
	uint32_t regions;    /* the mapping set's root page */
	/* An enum ignored for each sampler; valid while @comm and @cgroups match. */
	uint32_t ignored;
	union comm comm;
	uint64_t cgroups;
	uint64_t runtime_base;
	uint64_t runtime; /* its number, or 0 */
	struct label_source labels;
};

INLINE uint64_t program_key(uint64_t seed, uint64_t inode, uint64_t device, uint64_t size)
{
	return key_mix(key_mix(key_mix(seed, inode), device), size);
}

/* Where the processes of one executable have their interpreter. Addresses are that file's own. */
struct program_entry {
	uint64_t runtime;
	uint64_t code_start;
	uint64_t loader_slot; /* the value of DT_DEBUG, if the interpreter is a library; or 0 */
};

/* Whether the daemon selects a set of cgroups, by the key that samples carry. */
enum cgroup_verdict {
	CGROUP_UNJUDGED,
	CGROUP_NEUTRAL,
	CGROUP_CHOSEN,
	CGROUP_EXCLUDED,
};

/* Samples that found the ring full. */
struct lost_samples {
	uint64_t samples;
	uint64_t weight;
	uint64_t part; /* the weight of the waits among them, or their objects */
};

#define WHOLE_TICK (1UL << 32)

/* The most times that a period is doubled. */
#define MAX_THINNING 14

/* Aligned to cache lines, so that CPUs share none. */
struct slot_counters {
	uint64_t ticks;	  /* timer interrupts, idle ones too */
	uint64_t surplus; /* the share of ticks to drop, of WHOLE_TICK; the daemon sets it */
	uint64_t samples; /* samples that were selected */
	struct lost_samples lost;
	uint64_t time;	  /* nanoseconds spent on samples */
	uint64_t frames;  /* user frames walked */
	uint64_t misses;  /* frames whose rule was not in the cache */
	uint64_t skipped; /* samples that would have taken too much of their thread's time */
} __attribute__((aligned(CACHE_LINE)));

enum thread_state {
	THREAD_RUNNING,
	THREAD_QUEUED, /* it waits for a CPU */
	THREAD_ASLEEP,
	THREAD_BLOCKED, /* asleep, and a signal would not wake it */
};

struct thread_clock {
	uint64_t since; /* when its wait began; while it runs, the time up to which @busy counts */
	uint64_t woken; /* when its sleep ended, or 0 */
	uint64_t busy;	/* run time since its last timer sample */
	int64_t countdown;    /* to the next sample among its short waits */
	uint64_t waker;	      /* a task's address, or WAKER_INTERRUPT */
	uint32_t point;	      /* where in its period that sample is, as a fraction */
	uint32_t queue;	      /* the run queue of its cgroup when it became runnable, */
	uint32_t throttled;   /* and how long that queue had been throttled by then */
	uint16_t waker_check; /* the low bits of the waker's tid */
	uint8_t state;
	uint8_t was_sampled;
};

#define CLOCK_SLOT_BITS 13

struct clock_slot {
	uint64_t task; /* or 0 */
	struct thread_clock clock;
};

INLINE uint32_t clock_slot_of(uint64_t task)
{
	return task * GOLDEN >> (64 - CLOCK_SLOT_BITS);
}

/* A sample's other records come before its RECORD_SAMPLE, from the same slot. */
enum record_type {
	RECORD_SAMPLE,
	RECORD_REGISTERS,
	RECORD_CHUNK,
	RECORD_CGROUP,
	RECORD_OOM_KILL, /* a struct sample_record, and a struct oom_details in place of frames */
	RECORD_INTERPRETED,
	RECORD_STACK_POINTERS,
	RECORD_PIECE,
	RECORD_LABELS,
	RECORD_START,
};

struct record_header {
	uint32_t type;
	uint32_t slot;
	uint64_t time; /* CLOCK_MONOTONIC; equal in all records of a sample */
};

enum sample_flag {
	SAMPLE_IN_KERNEL = 1 << 0,
	SAMPLE_KERNEL_THREAD = 1 << 1,
	SAMPLE_IN_EXEC = 1 << 2, /* the identity may be that of the old program or the new one */
	SAMPLE_COMPAT = 1 << 3,
	SAMPLE_CHOSEN = 1 << 4,	      /* by one of the bitmaps */
	SAMPLE_UNTRACKED = 1 << 5,    /* its allocation has no entry */
	SAMPLE_URGENT = 1 << 6,	      /* it has woken the daemon */
	SAMPLE_PLANTED_ROOT = 1 << 7, /* its last frame is a fiber's planted return address */
	SAMPLE_PROBED = 1 << 15,      /* its first frame is the allocator's, at a uprobe */
};

/* Followed by the kernel frames and then the user frames, each from the leaf. */
struct sample_record {
	struct record_header header;
	struct process_identity identity;
	uint64_t generation; /* of the mapping set that the walk used, or 0 */
	uint64_t cgroups;
	uint64_t program;    /* the key of its executable, if that was looked up; or 0 */
	uint64_t weight;     /* the nanoseconds or bytes that it stands for */
	uint64_t more_ticks; /* skipped timer ticks that it also stands for */
	union {
		struct wait_record wait;
		struct {
			struct allocation_key key;
			uint64_t objects;
		} allocation;
		struct {
			struct allocation_key key; /* its serial is 0 if it has no page */
			uint64_t announces; /* it brings the labels for its process's other parts */
		} touch;
	};
	union comm comm;
	union comm thread_name;
	uint32_t pid;
	uint32_t tid;
	uint16_t kernel_depth;
	uint16_t user_depth;
	uint16_t flags;
	uint16_t stop;
};

/* Where a thread's stacks are. */
struct stack_place {
	uint64_t sp;
	uint64_t go_g; /* the register in which Go keeps its g */
	uint64_t is_main;
	uint64_t main_top;
	uint64_t signal_stack;
	uint64_t signal_size;
	uint64_t thread_pointer;
};

/* The state from which the daemon resumes a walk. state.pc is not among the sample's frames yet. */
struct registers_record {
	struct record_header header;
	struct unwind_state state;
	struct stack_place place;
};

/* A thread in the middle of a wait. Its sample follows, with no user frames if it has a stack. */
struct sleeper_record {
	uint64_t task; /* the key of its clock */
	uint64_t since;
	struct unwind_state state;
	struct stack_place place;
};

/* The record is sent only up to its last label. */
struct labels_record {
	struct record_header header;
	struct found_labels found;
};

/* The record is sent only up to the end of its last part. */
struct start_record {
	struct record_header header;
	struct process_start start;
	uint8_t parts[START_POINTERS_SIZE + START_PATH_SIZE + START_ARGUMENTS_SIZE];
};

enum chunk_result {
	CHUNK_SENT,
	CHUNK_ABSENT,
	CHUNK_NO_ROOM,
};

/* Cut short after its last byte. */
struct chunk_record {
	struct record_header header;
	uint64_t address;
	uint8_t bytes[STACK_CHUNK_SIZE];
};

/* Frames from the leaf, sent only up to the last. Only a sample's final record has a stop. */
struct interpreted_record {
	struct record_header header;
	struct interpreted_end end;
	struct interpreted_frame frames[FRAMES_PER_RECORD];
};

/*
 * The low 32 bits of each user frame's stack pointer, by which interpreted frames are placed among
 * native ones. The record is sent only up to the last frame.
 */
struct stack_pointers_record {
	struct record_header header;
	uint32_t halves[MAX_USER_FRAMES];
};

/* Cut short after its last byte. */
struct piece_record {
	struct record_header header;
	struct function_piece piece;
};

struct cgroup_level {
	uint64_t inode;
	char name[248];
};

/* A task's cgroup in one hierarchy, from the leaf up. It is sent only up to its last level. */
struct cgroup_record {
	struct record_header header;
	uint64_t key;
	uint64_t hierarchy;
	struct cgroup_level levels[MAX_CGROUP_DEPTH];
};
