/* The working memory of a walk of .NET's frames. */
#pragma once

#include "bpf/abi/runtime.h"

#define DOTNET_SITES 1024

/* What an address of code is in. */
enum dotnet_place {
	DOTNET_FOREIGN, /* nothing that the runtime's map has */
	DOTNET_STUB,	/* code of no method, which calls nothing */
	DOTNET_COMPILED,
	DOTNET_PRECOMPILED,
	DOTNET_UNREADABLE,
};

/* How to leave a frame. The offsets count from the stack pointer, or else the frame pointer. */
struct dotnet_rule {
	int32_t return_slot;
	int32_t fp_slot;
	uint8_t is_from_fp;
	uint8_t has_saved_fp;
	uint8_t is_handler;
};

/* A return address in code that is never freed. */
struct dotnet_site {
	uint64_t tag;
	uint64_t key;
	uint32_t position;
	struct dotnet_rule rule;
};

/* @pc is inside the current instruction, which in a caller is the call. */
struct dotnet_frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

struct dotnet_walk {
	struct dotnet_frame frame;
	uint64_t is_leaf;   /* the frame was interrupted, at any instruction */
	uint64_t run_start; /* the stack pointer at which the run began; 0 between runs */
	uint64_t code_map;

	/* The thread's next transition frame, and the nearest call of native code before that. */
	uint64_t transition;
	struct dotnet_frame native_call; /* its sp is 0 if there is none */

	/* What dotnet_locate() has found. A function is a method's body or one of its handlers. */
	uint64_t is_collectible;
	uint64_t code_base; /* what the addresses in its table of functions count from */
	uint64_t functions;
	uint64_t function_start, function_end;
	uint64_t unwind_info;
	uint64_t method_start;
	uint64_t method;
	uint64_t debug_info;

	/* A search in a table of functions, or in a nibble map. */
	uint64_t low, high, probe;

	/* The decoding of a rule. */
	struct dotnet_rule rule;
	uint64_t at;
	uint64_t probed_size; /* of a frame that is being probed before it is allocated */

	uint64_t module;
	uint64_t token;

	struct dotnet_site sites[DOTNET_SITES];
};
