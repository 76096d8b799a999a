/* The working memory of a walk of CPython's frames. */
#pragma once

#include <stdint.h>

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
