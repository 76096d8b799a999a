/* Puts each run of interpreted frames where its call of the interpreter is in the native stack. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/stop.h"
#include "symbolize/runtimes/runtime_facts.h"

/* Both stacks are from the leaf. */
struct merge_input {
	const uint8_t *roles; /* an enum code_role for each native frame */
	const uint64_t *addresses;
	size_t depth;
	const uint32_t *stack_pointers; /* low halves, of as many frames as they are known for */
	size_t stack_pointer_count;
	enum stop stop;

	const struct interpreted_frame *frames;
	struct interpreted_end end;
};

struct woven_frame {
	uint32_t index : 29;
	uint32_t is_interpreted : 1;
	uint32_t
		is_gap : 1; /* it is interpreted, has no index, and marks frames that are missing */
	uint32_t is_position_stale : 1;
};

struct woven_stack {
	VECTOR_FIELDS(struct woven_frame);
	enum stop stop;
	bool has_gap;
};

/*
 * Makes each call of the interpreter that only goes on with its caller's run a loop of that caller,
 * with the frames between the two.
 */
void reentries_fold(uint8_t *roles, size_t depth);

/* Replaces the contents of @stack, with at most MAX_USER_FRAMES frames. */
void weave(const struct merge_input *merge_input, struct woven_stack *stack);
