/* Where one build of PHP keeps what a walk reads. Offsets are in bytes. */
#pragma once

#include <stdint.h>

/* The same in each version, as scripts/layouts/php.c asserts. */
enum {
	PHP_FRAME_INSTRUCTION = 0,
	PHP_FRAME_GENERATOR = 16, /* in a generator's frame */
	PHP_FRAME_FUNCTION = 24,
	PHP_FRAME_THIS = 32,
	PHP_FRAME_FLAGS = 40,
	PHP_FRAME_CALLER = 48,
	PHP_FRAME_HEAD_SIZE = 56,

	PHP_CALL_FROM_C = 1 << 17,
	PHP_CALL_GENERATOR = 1 << 24,

	PHP_FUNCTION_TYPE = 0,
	PHP_FUNCTION_FLAGS = 4,
	PHP_FUNCTION_NAME = 8,
	PHP_FUNCTION_CLASS = 16,

	PHP_FUNCTION_IS_TRAMPOLINE = 1 << 18,

	PHP_TYPE_INTERNAL = 1,
	PHP_TYPE_USER = 2,
	PHP_TYPE_EVAL = 4,

	PHP_CLASS_NAME = 8,

	PHP_STRING_FLAGS = 4,
	PHP_STRING_LENGTH = 16,
	PHP_STRING_TEXT = 24,
	PHP_STRING_TYPE_MASK = 0x0f,
	PHP_STRING_TYPE = 6,

	PHP_GENERATOR_IS_RUNNING = 1,

	PHP_CONTEXT_STACK_POINTER = 0, /* where its registers were saved */

	/* The record of a fiber's native stack. It is in no header, so nothing asserts these. */
	PHP_NATIVE_STACK_START = 0,
	PHP_NATIVE_STACK_SIZE = 8,

	PHP_VALUE_TYPE = 8, /* it is 0 in a value that is not set */

	PHP_INSTRUCTION_EXTRA = 20,
	PHP_INSTRUCTION_LINE = 24,
	PHP_INSTRUCTION_OPCODE = 28,
	PHP_INSTRUCTION_SIZE = 32,

	/* From 8.4, these call a function of a table without making a frame for it. */
	PHP_FIRST_FRAMELESS_OPCODE = 204,
	PHP_LAST_FRAMELESS_OPCODE = 207,
};

#define PHP_LAYOUT(X)                                                                             \
	X(globals_bailout)                                                                        \
	X(globals_frame)                                                                          \
	X(globals_handler)	 /* the instruction that frames get during a throw */             \
	X(globals_thrower)	 /* a pointer to the instruction that has thrown */               \
	X(request_time_from_end) /* of sapi_globals, whose start differs between architectures */ \
	X(closure_bit)		 /* in the flags of a function */                                 \
	X(function_entry)	 /* of an internal function */                                    \
	X(function_instructions)                                                                  \
	X(function_instruction_count)                                                             \
	X(function_file)                                                                          \
	X(function_first_line) /* the last field that a walk needs */                             \
	X(generator_frame)                                                                        \
	X(generator_values)   /* the array or iterator that it yields from */                     \
	X(generator_delegate) /* the generator that it yields from */                             \
	X(generator_placeholder)                                                                  \
	X(generator_flags)                                                                        \
	X(globals_fiber)   /* the active one; this and the rest are 0 before 8.1 */               \
	X(globals_context) /* the one that runs, or is being switched to */                       \
	X(fiber_stack)                                                                            \
	X(fiber_frame)	/* the one at which it was suspended */                                   \
	X(fiber_bottom) /* the frame whose caller is its resumer */

#define PHP_LAYOUT_FIELD(name) uint16_t name;

struct php_layout {
	PHP_LAYOUT(PHP_LAYOUT_FIELD)
	uint64_t request_time;	      /* the variable that says when the request began, or 0 */
	uint64_t frameless_functions; /* the variable that points at their table, or 0 */
	uint64_t resume_start;	      /* of zend_generator_resume() */
	uint64_t resume_size;
	/* The running instruction is neither in its frame nor in a known register. */
	uint64_t hides_instruction;
};
