/* The working memory of a walk of an interpreter's frames. There is one for each slot. */
#pragma once

#include "bpf/abi/abi.h"

#define OBJECT_SIZE 256
#define SEARCH_CACHE_SIZE 128

struct search_result {
	uint64_t key;
	uint64_t value;
};

struct python_walk {
	/* The search for the running thread's state. */
	uint64_t newest;
	uint64_t interpreter; /* the next interpreter; the main one is last */
	uint64_t thread;      /* the next state */
	uint64_t thread_id;   /* in the last state */
	uint64_t probe;	      /* the next frame on the way to that state's first anchor, or 0 */
	uint32_t probes;
	uint32_t searched; /* states and frames */
	uint32_t interpreters;
	uint8_t ignores_ids;
	uint8_t has_own_id;   /* the last state names the running thread */
	uint8_t is_id_shared; /* a neighbour in the list names the same thread */
	uint8_t is_outer;     /* it is for the state that has called the one just walked */
	uint8_t may_be_lent;  /* some state may be in use by another thread than it names */

	uint64_t is_anchored; /* the walk has met an entry frame on this thread's stack */
	uint64_t anchor;      /* the outermost so far, or 0 */
	uint64_t frame;
	uint64_t base_frame;
	uint64_t c_frame;
	uint64_t outer_c_frame;
	uint64_t outer_frame; /* the first that is not of this run */
	uint64_t code_type;

	/*
	 * The last code object. While its frame lives, its address and its file's cannot be reused.
	 */
	uint64_t code;
	uint64_t code_size;
	uint64_t first_traceable;
	uint64_t bytecodes;
	uint64_t name;
	uint64_t lines;
	uint64_t first_line;
	uint64_t version;
	uint64_t file;
	uint64_t last_file;
	uint64_t last_file_key;

	/* The frame that is being added. */
	uint64_t instruction;
	uint64_t bytecode_index;
};

#define CRUBY_CACHE_SIZE 32

/*
 * A function that this walk has seen already. While its frame lives, its addresses cannot be
 * reused.
 */
struct ruby_cache_entry {
	uint64_t tag;
	uint64_t key;
	uint64_t start; /* of its instructions, or of its function in C */
	uint64_t size;
};

struct ruby_walk {
	uint64_t storage; /* thread-local */
	uint64_t storage_size;
	uint64_t slot; /* of that storage, in a search */
	uint64_t vm;
	uint64_t frame;
	uint64_t last_frame;
	uint64_t is_frame_reported; /* the frame of its rescue or ensure clause stands for it */
	uint64_t tag;
	uint64_t entry; /* the word of the frame's method scope that leads to its method, or 0 */
	uint64_t method;
	uint64_t owner;
	uint64_t definition;
	uint64_t function; /* its address, if the method is written in C */
	uint64_t last_path;
	uint64_t last_path_key;

	/* The function whose frame is being added. */
	uint64_t body;
	uint64_t path;
	uint64_t instructions;
	uint64_t label;
	uint64_t base_label;
	uint64_t local_code;
	uint64_t lines;
	uint64_t line_count;
	uint64_t line_index;
	uint64_t size;
	uint64_t first_line;

	/* The search among a class's instance variables. */
	uint64_t variables;
	uint64_t shapes;
	uint64_t next;
	uint64_t wanted;
};

struct runtime_walk {
	/* The caller sets these. */
	struct runtime runtime;
	struct interpreted_end end; /* its base and its runtime */
	uint64_t seed;		    /* secret, and different for each process */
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

	/* Results that a WALKER cannot return. */
	uint64_t word;
	uint64_t address;
	uint64_t size;

	union {
		struct python_walk python;
		struct ruby_walk ruby;
	};

	union {
		uint8_t object[OBJECT_SIZE];
		uint32_t object_halves[OBJECT_SIZE / 4];
		uint64_t object_words[OBJECT_SIZE / 8];
	};
	struct search_result search_cache[SEARCH_CACHE_SIZE];
	struct ruby_cache_entry ruby_cache[CRUBY_CACHE_SIZE];
	struct interpreted_record frames;
	struct piece_record piece;
};
