/* The working memory of a walk of an interpreter's frames. There is one for each slot. */
#pragma once

#include <stddef.h>

#include "bpf/abi/abi.h"
#include "bpf/runtimes/dotnet/state.h"
#include "bpf/runtimes/erlang/state.h"
#include "bpf/runtimes/java/state.h"
#include "bpf/runtimes/javascript/state.h"
#include "bpf/runtimes/lua/state.h"
#include "bpf/runtimes/perl/state.h"
#include "bpf/runtimes/php/state.h"
#include "bpf/runtimes/python/state.h"
#include "bpf/runtimes/ruby/state.h"

#define OBJECT_SIZE 256
#define SEARCH_CACHE_SIZE 128
#define RECENT_KEYS 512
#define WALK_STACK_BUFFER_SIZE 1024

/* Of those that lie on the native stack. Each has three native frames or more before the next. */
#define MAX_RUNS 1024

#define RUNTIME_STATE(kind, name, ...) struct name##_walk name;

struct search_result {
	uint64_t key;
	uint64_t value;
};

#define FRAME_BUFFER_SIZE 1024

/* Where the next frame lies from the last one. */
enum frame_direction {
	FRAMES_ASCEND,
	FRAMES_DESCEND,
	FRAME_DIRECTIONS,
};

struct frame_buffer {
	uint64_t start;
	uint64_t size;
	uint64_t words[FRAME_BUFFER_SIZE / 8];
};

struct runtime_walk {
	/* The caller sets these. */
	struct runtime runtime;
	struct interpreted_end end; /* its base and its runtime */
	uint64_t seed;		    /* secret, and different for each process */
	uint64_t host_seed;	    /* secret too; for keys that cover all that they define */
	uint64_t epoch; /* of the record of sent keys; with 0, no recent key is believed */
	uint64_t tid;
	uint64_t thread_pointer;
	uint64_t is_thread_pointer_low; /* it is only some address in the thread's control block */
	uint64_t stack_pointer;
	uint64_t main_stack_top;
	uint64_t is_main_thread;

	uint64_t stack_size; /* from the pointer to the top of the thread's own stack, or 0 */
	uint64_t serial;     /* of this walk */
	uint64_t depth;
	uint64_t sent;
	uint64_t links;
	uint64_t checkpoint;
	uint64_t depth_at_checkpoint;

	uint64_t search_key; /* of the last lookup in the search cache */

	uint64_t key;
	int64_t read_budget;
	int64_t piece_budget;
	uint32_t is_definition_whole;
	uint32_t is_definition_lost;
	uint64_t is_urgent; /* the daemon has to read something of the process while that lives */

	/* Results that a WALKER cannot return. */
	uint64_t word;
	uint64_t address;
	uint64_t size;

	uint64_t runs;
	uint64_t runs_crossed; /* by the native walk */

	/* The caller sets it: where the native walk has stopped, or for a side walk its leaf. */
	struct unwind_state state;

	union {
		uint8_t object[OBJECT_SIZE];
		uint32_t object_halves[OBJECT_SIZE / 4];
		uint64_t object_words[OBJECT_SIZE / 8];
	};
	uint64_t stack_buffer_start;
	uint64_t stack_buffer_size;
	uint64_t stack_buffer[WALK_STACK_BUFFER_SIZE / 8];
	struct frame_buffer frame_buffers[FRAME_DIRECTIONS];
	struct search_result search_cache[SEARCH_CACHE_SIZE];
	uint64_t recent_keys[RECENT_KEYS];
	uint32_t run_anchors[MAX_RUNS];
	struct interpreted_record frames;
	struct piece_record piece;

	union {
		RUNTIMES(RUNTIME_STATE)
	};
};

/* What a walker of one runtime needs of that. */
#define RUNTIME_WALK_SIZE(name) \
	(__builtin_offsetof(struct runtime_walk, name) + sizeof(((struct runtime_walk *)0)->name))
