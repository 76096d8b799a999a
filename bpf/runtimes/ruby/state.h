/* The working memory of a walk of CRuby's frames. */
#pragma once

#include <stdint.h>

#define CRUBY_CACHE_SIZE 32
#define CRUBY_LASTING_CACHE_SIZE 1024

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
	uint64_t stack; /* Ruby's own, with scopes from this end and frames from the other */
	uint64_t frame;
	uint64_t last_frame;
	uint64_t is_frame_reported; /* the frame of its rescue or ensure clause stands for it */
	uint64_t tag;
	uint64_t lasting_tag;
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

	struct ruby_cache_entry cache[CRUBY_CACHE_SIZE];

	/* Methods and their blocks, from any earlier walk. A tag covers the method's serial number.
	 */
	struct ruby_cache_entry lasting[CRUBY_LASTING_CACHE_SIZE];
};
