/* Answers a struct thread_query. Only the sandboxed peeker may call this. */
#pragma once

#include "base/vector.h"
#include "symbolize/threads/query.h"

/* @memory is the process's. Without a runtime, @runtime is zeroed. At most @limit bytes are given.
 */
void thread_query_answer(const struct thread_query *query, const struct runtime *runtime,
			 uint64_t base, int memory, size_t limit, struct buffer *out);
