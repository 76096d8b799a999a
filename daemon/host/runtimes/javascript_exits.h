/*
 * Reads what V8 keeps for deoptimisation. Optimised code ends with an exit for each place at which
 * it may be left, and its table of safepoints follows.
 */
#pragma once

#include "daemon/host/runtimes/function.h"

/* A V8 SourcePosition has its offset in the script and its inlined call, each with 1 added. */
#define SOURCE_POSITION_CALL_SHIFT 31

/* An instruction that ends at @end belongs to @position. */
struct code_mark {
	uint32_t end;
	uint64_t position;
};

struct code_marks {
	VECTOR_FIELDS(struct code_mark);
};

/*
 * A frame that is to be deoptimised returns to an exit. This gives an offset in the call that the
 * frame has made, or -1.
 */
int64_t javascript_exit_call(const struct function_parts *parts);

/* For Maglev's code without a table of positions: lists its calls and checks, in order. */
void javascript_exit_marks(const struct function_parts *parts, struct code_marks *ret);
