/* The working memory of a walk of an Erlang process's stack. */
#pragma once

#include <stdint.h>

#define ERLANG_PLACE_CACHE_SIZE 512

/* An address in a module's code that has been looked up. */
struct erlang_place {
	uint64_t address;
	uint64_t modules; /* the tag of the table of modules that it was found in */
	uint64_t digest_address;
	uint64_t digest; /* the first word of its module's MD5 sum */
	uint64_t function_start, function_end;
	uint64_t key;
	uint64_t position;
};

/* Where the stack pointer is while generated code calls C. */
enum erlang_call_kind {
	ERLANG_CALL_UNKNOWN,
	ERLANG_CALL_SAVES_IN_PROCESS,
	ERLANG_CALL_SAVES_IN_REGISTER,
	ERLANG_CALL_OF_NATIVE_FUNCTION, /* in the process too, which also names the callee */
	ERLANG_CALL_OF_SCHEDULER,	/* no process is running */
};

struct erlang_walk {
	uint64_t scheduler;
	uint64_t process;
	uint64_t heap;	    /* the start of the block that ends with the stack */
	uint64_t stack;	    /* the next word to be scanned */
	uint64_t stack_end; /* past the outermost frame */
	uint64_t scan_end;
	uint64_t exit; /* the last word of the stack, if only that tells its end; or 0 */
	uint64_t next, next_resume; /* the code of the next frame, and where that goes on; or 0 */
	uint64_t callee;	    /* the last return address that became a frame */

	/* The innermost frame may have slots that are not written yet. */
	uint64_t is_top_unsettled;
	/* Up to here, a return address may be that of a call of shared code, which is unaligned. */
	uint64_t unaligned_end;
	uint64_t frame_size; /* as far as the code has been followed */

	uint64_t modules, module_count, modules_tag;

	/* The function that is being looked up. */
	uint64_t header, function_index;
	uint64_t names[3];
	uint64_t file; /* a list of characters, or 0 */
	uint64_t location;
	uint64_t low, high; /* of a binary search */

	struct erlang_place place;
	struct erlang_place places[ERLANG_PLACE_CACHE_SIZE];
};
