/* The working memory of a walk of V8's frames. */
#pragma once

#include "bpf/abi/runtime.h"

#define JS_BLOCK_SIZE 1024
#define JS_HINT_CACHE_SIZE 2048
#define JS_MEMO_SIZE 128
#define JS_TYPE_CACHE_SIZE 128

/* What is known of the frame at which the walk stands. */
enum js_footing {
	JS_SEARCHING, /* it may be native */
	JS_TOP,	      /* it is the first of a run, and the frame pointer may be its caller's */
	JS_FRAMED,    /* the frame pointer is its own */
	JS_UNBUILT,   /* the same, but nothing has been pushed after the frame record */
	JS_FRAMELESS, /* the frame pointer is that of its caller, which is at @caller_pc */
};

enum js_search {
	JS_NOT_YET,
	JS_FOUND,
	JS_NOT_FOUND,
};

/* What an address of code is in. */
enum js_place {
	JS_FOREIGN, /* native code, or WebAssembly's */
	JS_BUILTIN, /* the interpreter is among them */
	JS_REGEXP,
	JS_BASELINE,
	JS_OPTIMISED,
};

/* How far before a line of code its header was. It is checked at each use. */
struct js_code_hint {
	uint32_t tag;
	uint32_t distance;
};

/* What this walk has found for an address. Nothing moves or is freed during a walk. */
struct js_memo {
	uint64_t tag;
	uint64_t key;
	uint64_t position;
};

struct js_type {
	uint64_t tag;
	uint64_t type;
};

struct javascript_walk {
	/* The frame. @pc is inside the current instruction, which in a caller is the call. */
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	uint64_t footing;
	uint64_t caller_pc;
	uint64_t is_leaf; /* walk->state has its registers */
	uint64_t is_top;  /* it is the first of its run */
	uint64_t may_have_native_caller;

	uint64_t builtins_copy; /* of the thread's isolate, or 0 */

	/* The code that js_locate() has found. */
	uint64_t place;
	uint64_t is_maglev;
	uint64_t code_start;
	uint64_t code_size;
	uint64_t metadata_size;
	uint64_t code_data; /* its DeoptimizationData, or for baseline code its bytecode */
	uint64_t code_positions;

	/* What js_data_load() has found in that DeoptimizationData. */
	uint64_t outermost;
	uint64_t literals;
	uint64_t inlinings;
	uint64_t translations;
	uint64_t optimisation;
	uint64_t exits_start;
	uint64_t exit_count;

	/* The function that js_shared_load() has found. */
	uint64_t function_key;
	uint64_t function_kind;
	uint64_t function_data;
	uint64_t name; /* a string or a ScopeInfo */
	uint64_t script;
	uint64_t script_key;
	uint64_t bytecode;

	/* A string that js_string_find() has found is in walk->address and walk->size. */
	uint64_t string;
	uint64_t character_size;
	uint64_t string_left;		 /* the characters after those */
	uint64_t text_size, text_length; /* of the runs in the piece */

	uint64_t callee_count;
	uint64_t is_whole; /* each callee so far is defined */
	struct script_place source;

	struct js_type types[JS_TYPE_CACHE_SIZE];
	struct js_memo memos[JS_MEMO_SIZE];
	uint64_t block[JS_BLOCK_SIZE / 8];
	uint64_t callees[JAVASCRIPT_MAX_CALLEES];
	uint64_t callee_scripts[JAVASCRIPT_MAX_CALLEES];
	struct js_code_hint hints[JS_HINT_CACHE_SIZE];
};
