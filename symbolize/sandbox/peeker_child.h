/*
 * The peeker is the opener's sandboxed child, which parses the memory of waiting threads. Each
 * struct peek_request comes with a read-only descriptor of that memory. The answer is a 64-bit size
 * and that many bytes of records.
 */
#pragma once

#include <stddef.h>

#include "base/macros.h"
#include "bpf/abi/abi.h"
#include "symbolize/threads/query.h"

/* More than the largest stack copy and the deepest interpreter stack together. */
#define PEEKER_MAX_ANSWER (4 * MIB)

#define PEEKER_MAX_BATCH 32

/* A request that takes longer kills the peeker. */
#define PEEKER_SECONDS 4

/*
 * What to read of a thread that is not running. The stack copy, the labels and the interpreter's
 * frames are each optional.
 */
struct peek_request {
	/*
	 * This is the first of so many requests for threads of one process. The answer to those
	 * has a 64-bit size and the records for each, or for the first few if they are costly.
	 */
	uint32_t batch_size;
	uint32_t tid;
	bool copies_stack;
	struct stack_place place;
	struct label_source labels;
	uint32_t runtime_number;
	uint64_t runtime_base;
	uint64_t seed;
	struct runtime runtime;
	struct unwind_state state; /* as far as the native walk has come; no register is saved */

	/* If this has a size, the answer is only its outline. */
	struct script_place script;

	/* If this has a type, the answer is only to it. */
	struct thread_query threads;
};

/* The bytes of the requests that follow @first on a socket. */
static inline size_t peek_batch_rest(const struct peek_request *first)
{
	return (MIN(MAX(first->batch_size, 1), PEEKER_MAX_BATCH) - 1) * sizeof(*first);
}

/* Enters the sandbox, and then answers requests until @socket is closed. */
int peeker_child_main(int socket);
