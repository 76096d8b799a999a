/*
 * Finds Go's record of a thread, runtime.m. The file that includes it defines what
 * bpf/programs/target.bpf.h does.
 */
#pragma once

#include "bpf/abi/go_layout.h"

/*
 * The m of @g, or 0. @g may be any number: it is accepted only if its m's g0 points back at that m.
 */
INLINE uint64_t go_thread(uint64_t g)
{
	uint64_t thread = g ? target_word(g + GO_THREAD) : 0;

	return thread && target_word(target_word(thread) + GO_THREAD) == thread ? thread : 0;
}
