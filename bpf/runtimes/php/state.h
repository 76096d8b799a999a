/* The working memory of a walk of PHP's frames. */
#pragma once

#include <stdint.h>

#define PHP_FUNCTION_CACHE_SETS 256
#define PHP_TEXT_CACHE_SIZE 32
#define PHP_STACK_BUFFER_SIZE 1024
#define PHP_DELEGATOR_RING_SIZE 512

enum php_function_kind {
	PHP_USER_FUNCTION,
	PHP_INTERNAL_FUNCTION,
	PHP_FIBER_START, /* its frame joins a fiber's frames to those that have resumed the fiber */
	PHP_HIDDEN_FUNCTION,
};

/* Whose native stack is running. */
enum php_native_stack {
	PHP_STACK_WITHOUT_FIBER,
	PHP_STACK_OF_FIBER,
	PHP_STACK_OF_RESUMER, /* during a switch to or from the active fiber */
};

/*
 * A function that has been seen already. None is freed during a walk, and one that has been
 * declared by name is not freed during its request.
 */
struct php_function {
	uint64_t address;
	uint64_t life; /* the serial of the walk, or the tag of the request */
	uint64_t key;
	uint64_t start; /* of its instructions, or of its function in C */
	uint32_t instruction_count;
	uint16_t kind;
	uint16_t runs_patterns; /* by PCRE, which compiles them */

	/* The instruction that was last looked up in it. */
	uint64_t instruction;
	uint32_t extra;
	uint32_t line;
	uint64_t opcode;
};

/* One of the strings that define a function. Both are 0 if the function has no such string. */
struct php_text {
	uint64_t string;
	uint64_t digest;
};

/* The name of a class or a file that this walk has seen already. */
struct php_cached_text {
	uint64_t owner; /* the class, or the file's string */
	uint64_t serial;
	struct php_text text;
};

struct php_walk {
	uint64_t frame;	       /* the next to be added */
	uint64_t callee_frame; /* the last that was */
	uint64_t native_stack; /* an enum php_native_stack */
	uint64_t fiber_bottom; /* of the active fiber, or 0 */
	uint64_t has_left_fiber;
	uint64_t request;  /* a tag, or the walk's serial if the request has none */
	uint64_t sentinel; /* a key that stays among the defined until the daemon forgets them */

	/* The head of the frame that is being added. */
	uint64_t instruction;
	uint64_t generator;
	uint64_t function;
	uint64_t this;
	uint64_t flags;
	uint64_t caller;

	/* The function that is being loaded. */
	struct php_text name, class, file;
	uint64_t name_start; /* its first characters */
	uint64_t name_end;   /* its last character */
	uint64_t first_line;

	/*
	 * The generators that wait in a `yield from`. They are linked from the outermost, so a pass
	 * over them keeps the frames of the innermost in the ring.
	 */
	uint64_t outermost_generator;
	uint64_t next_generator;
	uint64_t delegators_left;
	uint64_t delegators_passed;
	uint64_t placeholder_caller;

	uint64_t buffer_start;
	uint64_t buffer_end;
	uint64_t buffer[PHP_STACK_BUFFER_SIZE / 8];

	struct php_function functions[PHP_FUNCTION_CACHE_SETS][2];
	struct php_cached_text texts[PHP_TEXT_CACHE_SIZE];
	uint64_t delegators[PHP_DELEGATOR_RING_SIZE];
};
