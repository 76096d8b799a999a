/*
 * Reads what V8 keeps for deoptimisation. Optimised code ends with an exit for each place at which
 * it may be left, and its table of safepoints follows.
 */
#pragma once

#include "daemon/host/runtimes/function.h"

/* An instruction that ends at @end may leave by the exit with that number. */
struct code_mark {
	uint32_t end;
	uint32_t exit;
};

struct code_marks {
	VECTOR_FIELDS(struct code_mark);
};

/*
 * A frame that is to be deoptimised returns to an exit. This gives an offset in the call that the
 * frame has made, or -1.
 */
int64_t javascript_exit_call(const struct function_parts *parts);

/* Lists the calls, the checks and the ends of the loops of Maglev's code, in order. */
void javascript_exit_marks(const struct function_parts *parts, struct code_marks *ret);
