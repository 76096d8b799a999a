/*
 * Walks .NET's frames, which lie on the native stack. A run goes on while return addresses are in
 * the runtime's map of code. The next is found by the frame pointers of the runtime's own code, or
 * by a transition frame. The native walk checks where each run begins. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/dotnet/methods.h"
#include "bpf/runtimes/dotnet/transitions.h"
#include "bpf/unwind/call_site.h"

/* A stub pushes at most two words. */
#define DOTNET_STUB_SLOTS 3

/* Moves to the caller whose return address is at @slot. */
INLINE void dotnet_return(walk_handle handle, struct runtime_walk *walk, uint64_t slot)
{
	walk->dotnet.frame.pc = stack_word(handle, walk, slot) - 1;
	walk->dotnet.frame.sp = slot + 8;
	walk->dotnet.is_leaf = false;
}

INLINE void dotnet_run_begin(struct runtime_walk *walk, uint64_t sp)
{
	walk->dotnet.run_start = sp;
	if (!walk->runs)
		walk->end.first_frame = sp;
}

/* Steps over a native frame, and begins a run if its caller is managed. Returns an enum stop. */
WALKER int dotnet_search_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t fp;

	if (!walk)
		return STOP_BUSY;
	dotnet = &walk->dotnet;
	dotnet_native_call_find(handle);
	fp = dotnet->frame.fp;
	if (dotnet_is_above(fp, dotnet->frame.sp) &&
	    (!dotnet->native_call.sp || fp + 16 < dotnet->native_call.sp)) {
		dotnet->frame.fp = stack_word(handle, walk, fp);
		dotnet_return(handle, walk, fp + 8);
		if (dotnet_is_managed(handle, dotnet->frame.pc))
			dotnet_run_begin(walk, fp + 8);
		return STOP_NONE;
	}
	if (!dotnet->native_call.sp)
		return STOP_WHOLE;
	dotnet->frame = dotnet->native_call;
	dotnet->is_leaf = false;
	dotnet_run_begin(walk, dotnet->frame.sp - 8);
	return STOP_NONE;
}

/* Moves from a stub, which has no frame of its own, to its caller. Returns an enum stop. */
WALKER int dotnet_stub_leave(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t i = 0; walk && walk->dotnet.is_leaf && i < DOTNET_STUB_SLOTS; i++) {
		uint64_t slot = walk->dotnet.frame.sp + 8 * i;

		if (!call_may_end(word_at(walk, stack_word(handle, walk, slot) - 8)))
			continue;
		dotnet_return(handle, walk, slot);
		return STOP_NONE;
	}
	return STOP_INTERPRETER;
}

/* Moves to the caller by dotnet->rule. Returns an enum stop. */
WALKER int dotnet_rule_apply(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct dotnet_rule *rule;
	struct dotnet_frame *frame;
	uint64_t base;

	if (!walk)
		return STOP_BUSY;
	frame = &walk->dotnet.frame;
	rule = &walk->dotnet.rule;
	base = rule->is_from_fp ? frame->fp : frame->sp;
	if (!dotnet_is_above(base + rule->return_slot, frame->sp))
		return STOP_INTERPRETER;
	if (rule->has_saved_fp)
		frame->fp = stack_word(handle, walk, base + rule->fp_slot);
	dotnet_return(handle, walk, base + rule->return_slot);
	return STOP_NONE;
}

/* The frame is native, so the run has ended with its callee. Returns an enum stop. */
WALKER int dotnet_run_leave(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	uint64_t start;
	int stop;

	if (!walk)
		return STOP_BUSY;
	dotnet = &walk->dotnet;
	start = dotnet->run_start;
	dotnet->run_start = 0;
	stop = run_return(handle, walk, start, dotnet->frame.sp - 8, dotnet->frame.fp);
	/* From .NET 10, a handler is called with the frame pointer of its method. */
	if (dotnet->rule.is_handler && walk->runtime.dotnet.handler_fp)
		dotnet->frame.fp = stack_word(handle, walk,
					      dotnet->frame.sp + walk->runtime.dotnet.handler_fp);
	return stop;
}

INLINE struct dotnet_site *dotnet_site_of(struct runtime_walk *walk, uint64_t tag)
{
	uint64_t index = tag >> 32;

	OPAQUE(index);
	return &walk->dotnet.sites[index % DOTNET_SITES];
}

/* Adds the frame, and moves to its caller. Returns an enum stop. */
WALKER int dotnet_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct dotnet_walk *dotnet;
	struct dotnet_site *site;
	uint64_t tag, position;
	int place;

	if (!walk)
		return STOP_BUSY;
	dotnet = &walk->dotnet;
	if (!dotnet->run_start)
		return dotnet_search_step(handle);
	tag = key_mix(walk->seed, dotnet->frame.pc);
	site = dotnet_site_of(walk, tag);
	if (site->tag == tag && !dotnet->is_leaf && key_was_sent(walk, site->key)) {
		dotnet->rule = site->rule;
		return frame_add(handle, site->key, site->position) ?: dotnet_rule_apply(handle);
	}

	place = dotnet_locate(handle, dotnet->frame.pc);
	if (place == DOTNET_FOREIGN)
		return dotnet_run_leave(handle);
	if (place == DOTNET_STUB)
		return dotnet_stub_leave(handle);
	if (place == DOTNET_UNREADABLE || !dotnet_method_load(handle, walk))
		return STOP_INTERPRETER;
	position = (dotnet->frame.pc - dotnet->method_start) & POSITION_MASK;
	if (!dotnet_rule_find(handle, place))
		return frame_add(handle, walk->key, position) ?: STOP_INTERPRETER;
	dotnet->rule.is_handler = dotnet->function_start != dotnet->method_start;
	if (!dotnet->is_leaf && !dotnet->is_collectible)
		*site = (struct dotnet_site){
			.tag = tag, .key = walk->key, .position = position, .rule = dotnet->rule
		};
	return frame_add(handle, walk->key, position) ?: dotnet_rule_apply(handle);
}

DEFINE_REPETITION(dotnet_steps, dotnet_step)

/* The walker takes all generated code, and no range beside that. */
INLINE int dotnet_prepare(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->end.code_start = 0;
	walk->end.code_size = 1;
	return 0;
}

/* Starts where the native walk has ended. It may have lacked a table. Returns an enum stop. */
WALKER int dotnet_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct unwind_state *state;
	struct dotnet_walk *dotnet;
	uint64_t sp, top;

	if (!walk)
		return STOP_BUSY;
	dotnet = &walk->dotnet;
	state = &walk->state;
	dotnet->code_map = walk->end.base + walk->runtime.root;
	if (walk->runtime.dotnet.is_root_indirect)
		dotnet->code_map = word_at(walk, dotnet->code_map);
	sp = state->registers[ARCH_SP];
	dotnet->frame = (struct dotnet_frame){ .pc = state->pc,
					       .sp = sp,
					       .fp = state->known & REGISTER_BIT(ARCH_FP) ?
							     state->registers[ARCH_FP] :
							     0 };
	dotnet->is_leaf = !state->is_in_call;
	dotnet->run_start = dotnet->native_call.sp = 0;
	dotnet->rule.is_handler = false;
	dotnet->transition = DOTNET_LIST_UNKNOWN;
	if (dotnet_is_managed(handle, state->pc)) {
		dotnet_run_begin(walk, sp);
		return STOP_NONE;
	}
	/* The write barrier and other helpers have no frame, and the map does not have them. */
	top = dotnet->is_leaf ? stack_word(handle, walk, sp) : 0;
	if (top && dotnet_is_managed(handle, top - 1) && call_may_end(word_at(walk, top - 8))) {
		dotnet_run_begin(walk, sp);
		dotnet_return(handle, walk, sp);
	}
	return STOP_NONE;
}
