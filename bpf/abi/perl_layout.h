/* Where one build of Perl keeps what a walk reads. Offsets are in bytes. */
#pragma once

#include <stdint.h>

/*
 * The same in each version, as scripts/layouts/perl.c asserts. The words are Perl's: a cop is the
 * op that begins a statement, a CV is a sub, a GV a glob, a stash a package and a HEK a name.
 */
enum {
	PERL5_SV_BODY = 0,
	PERL5_SV_FLAGS = 12,
	PERL5_SV_VALUE = 16, /* a glob's slots, or a hash's buckets */
	PERL5_SV_SIZE = 24,
	PERL5_SV_TYPE_MASK = 0xff,
	PERL5_TYPE_GV = 9,
	PERL5_TYPE_AV = 11,
	PERL5_TYPE_HV = 12,
	PERL5_TYPE_CV = 13,
	PERL5_TYPE_FORMAT = 14,

	PERL5_CV_STASH = 32,
	PERL5_CV_START = 40,
	PERL5_CV_NAME = 56, /* a HEK if the sub is NAMED, and else a GV */
	PERL5_CV_FLAGS = 92,
	PERL5_CV_DEPTH = 96,
	PERL5_CV_IS_NAMED = 0x8000,
	PERL5_CV_IS_LEXICAL = 0x10000,

	PERL5_GV_NAME = 32,
	PERL5_GV_STASH = 40,
	PERL5_GP_EFFECTIVE_GV = 56,

	PERL5_HV_MAX = 24,
	PERL5_HV_HAS_AUX = 0x02000000,
	PERL5_AUX_NAME = 0,
	PERL5_AUX_NAME_COUNT = 28, /* unless it is 0, the name is the first of an array */

	PERL5_HEK_LENGTH = 4,
	PERL5_HEK_TEXT = 8, /* a zero byte and the flags follow the text */
	PERL5_HEK_IS_UTF8 = 1,

	PERL5_OP_NEXT = 0,
	PERL5_OP_SIBLING = 8,
	PERL5_OP_FORMER_TYPE = 24, /* of an op that has been optimised away */
	PERL5_OP_BITS = 32,
	PERL5_OP_FLAGS = 34,
	PERL5_OP_FIRST_CHILD = 40,
	PERL5_OP_TYPE_MASK = 0x1ff,
	PERL5_OP_HAS_SIBLING = 0x4000,
	PERL5_OP_HAS_CHILDREN = 4,

	PERL5_COP_LINE = 36,
	PERL5_COP_FILE = 48, /* a C string; without threads, the glob "_<FILE" */
	PERL5_COP_SEQUENCE = 60,
	PERL5_COP_HEAD_SIZE = 64,

	/* Each callback of sort, a tie, a signal and the like has a stack of its own. */
	PERL5_STACK_VALUES = 0,
	PERL5_STACK_CONTEXTS = 8,
	PERL5_STACK_PREVIOUS = 16,
	PERL5_STACK_TOP = 32,
	PERL5_STACK_LIMIT = 36,
	PERL5_STACK_TOP_CALL = 40,
	PERL5_STACK_HEAD_SIZE = 48,

	PERL5_CONTEXT_TYPE_MASK = 0x0f, /* of its first byte, as are the flags */
	PERL5_CONTEXT_SORT = 0,
	PERL5_CONTEXT_BLOCK = 2,
	PERL5_CONTEXT_SUB = 9,
	PERL5_CONTEXT_FORMAT = 10,
	PERL5_CONTEXT_EVAL = 11,
	PERL5_CONTEXT_DEFER = 13,
	PERL5_SUB_IS_IN_PATTERN = 0x40,
	PERL5_SUB_IS_FAKE = 0x80,
	PERL5_EVAL_IS_STRING = 0x20,
	PERL5_EVAL_IS_TRY = 0x80,
};

#define PERL5_LAYOUT(X)                                                   \
	X(interpreter_op)                                                 \
	X(interpreter_cop)                                                \
	X(interpreter_stack) /* the last field that a walk needs */       \
	X(context_size)                                                   \
	X(context_cop)	      /* the statement that has entered it */     \
	X(context_return)     /* the op that follows; 0 returns into C */ \
	X(context_lower_call) /* the index of the next call's context */  \
	X(context_sub)                                                    \
	X(context_eval_sub)                                               \
	X(hash_aux) /* in its body; before 5.36 it follows the buckets */ \
	X(op_nextstate)                                                   \
	X(op_dbstate)                                                     \
	X(op_scope)                                                       \
	X(op_return)                                                      \
	X(op_leavesub)                                                    \
	X(op_leavesublv)                                                  \
	X(op_leaveeval)                                                   \
	X(op_entertry)

#define PERL5_LAYOUT_FIELD(name) uint16_t name;

struct perl_layout {
	PERL5_LAYOUT(PERL5_LAYOUT_FIELD)
	uint32_t is_threaded;
	/* Without threads, the interpreter's fields are variables. The stack is the runtime's root.
	 */
	uint64_t op_variable;
	uint64_t cop_variable;
	uint64_t jump_variable; /* it points at where a die would jump to on the native stack */
};

/* The detail of a part of a definition. */
#define PERL5_TEXT_IS_LATIN1 1
