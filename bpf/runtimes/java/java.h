/*
 * Walks HotSpot's frames, which lie on the native stack. A run goes from where the thread left Java
 * code to the call stub by which native code entered it. That stub's frame has the anchor of the
 * run before. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/java/frozen.h"
#include "bpf/runtimes/java/names.h"
#include "bpf/runtimes/java/top.h"

/* The call stub has at least this many bytes before its return address, and half as many after. */
#define JAVA_CALL_STUB_SIZE 128

/* Frames of the JVM's own code above a call that sets no anchor. */
#define JAVA_MAX_LEAF_DEPTH 16

/* Returns an enum stop. */
INLINE int java_nmethod_step(walk_handle handle, struct runtime_walk *walk)
{
	const struct java_layout *layout = &walk->runtime.java;
	struct java_walk *java = &walk->java;
	uint64_t body = 0, key = java_site_key(walk, java->frame.pc);
	int stop;

	/* The usual frame: a caller at a site that is defined, which no handler's address is. */
	if (java->footing == JAVA_CALLER && walk->depth && java->frame_size &&
	    key_was_sent(walk, key)) {
		java_caller_take(handle, walk, java->frame.sp + java->frame_size);
		return frame_push(handle, walk, key, POSITION_SITE);
	}
	if (java->footing != JAVA_CALLER)
		body = java_blob_part(walk, &layout->code) +
		       (int16_t)java_blob_short(walk, layout->blob_frame_complete);
	/* A frame that is to be deoptimised returns to a handler, and has its own pc put aside. */
	if (java->footing != JAVA_INTERRUPTED &&
	    (java->frame.pc == java_blob_part(walk, &layout->deopt_handler) ||
	     java->frame.pc == java_blob_part(walk, &layout->deopt_mh_handler)))
		java->frame.pc = arch_code_address(stack_word(
			handle, walk,
			java->frame.sp + java_blob_int(walk, layout->nmethod_original_pc)));
	if (java->frame.pc - java->blob > java->blob_size)
		return STOP_INTERPRETER;
	java->is_freezing |= !walk->depth && java->frame_size == JAVA_YIELD_FRAME_SIZE;
	stop = java_site_add(handle, walk, java->frame.pc < body);
	if (stop)
		return stop;
	if (java->footing != JAVA_CALLER)
		return java_top_caller_find(handle, walk, body) ? STOP_NONE : STOP_INTERPRETER;
	java_extent_apply(handle, java->frame_size | JAVA_HAS_RECORD);
	return java->frame_size ? STOP_NONE : STOP_INTERPRETER;
}

/* Goes on at the JavaFrameAnchor at @anchor. Returns STOP_WHOLE if that is empty. */
WALKER int java_anchor_follow(walk_handle handle, uint64_t anchor)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	struct java_frame *caller;

	if (!walk || !object_read(handle, anchor, 24))
		return STOP_INTERPRETER;
	layout = &walk->runtime.java;
	caller = &walk->java.caller;
	*caller = (struct java_frame){ .pc = object_word(walk, layout->anchor_pc),
				       .sp = object_word(walk, layout->anchor_sp),
				       .fp = object_word(walk, layout->anchor_fp) };
	if (!caller->sp)
		return STOP_WHOLE;
	if (caller->sp - walk->java.frame.sp > JAVA_MAX_STACK_SIZE)
		return STOP_INTERPRETER;
	caller->pc = arch_code_address(caller->pc ?: stack_word(handle, walk, caller->sp - 8));
	return STOP_NONE;
}

/* The frame is the call stub's. Returns an enum stop. */
INLINE int java_entry_step(walk_handle handle, struct runtime_walk *walk)
{
	const struct java_layout *layout = &walk->runtime.java;
	const struct java_frame *frame = &walk->java.frame;
	uint64_t wrapper = stack_word(handle, walk, frame->fp - layout->frame_wrapper);
	int stop = STOP_NONE;

	if (frame->fp - frame->sp > JAVA_MAX_FRAME_SIZE ||
	    wrapper - frame->fp > JAVA_MAX_FRAME_SIZE)
		return STOP_INTERPRETER;
	if (!walk->depth || last_frame(walk)->ends_run)
		stop = java_blob_load(handle, frame->pc) ? java_stub_add(handle, frame->pc) :
							   STOP_INTERPRETER;
	if (stop)
		return stop;
	walk->java.vm.seed = walk->seed;
	return run_hand_back(walk, frame->fp) ?:
		       java_anchor_follow(handle, wrapper + layout->wrapper_anchor);
}

/*
 * The frame is that of an upcall stub, by which native code calls Java through the foreign function
 * interface. While Java code runs, the stub has the anchor of the run before. Before and after, the
 * thread has it. Returns an enum stop.
 */
INLINE int java_upcall_step(walk_handle handle, struct runtime_walk *walk)
{
	const struct java_layout *layout = &walk->runtime.java;
	struct java_walk *java = &walk->java;
	uint64_t saved = java->frame.sp + java_blob_int(walk, layout->upcall_anchor);
	bool is_at_edge = java->footing == JAVA_INTERRUPTED &&
			  java_is_at_stub_edge(handle, java_blob_part(walk, &layout->code));
	int stop = STOP_INTERPRETER;

	if (!is_at_edge && java->frame.fp - java->frame.sp < JAVA_MAX_FRAME_SIZE)
		stop = run_hand_back(walk, java->frame.fp);
	if (stop)
		return stop;
	if (java->footing != JAVA_CALLER && java_thread_find(handle, 0) &&
	    !java_anchor_follow(handle, java->thread + layout->thread_anchor))
		return STOP_NONE;
	return layout->upcall_anchor ? java_anchor_follow(handle, saved) : STOP_WHOLE;
}

/* Returns an enum stop. */
INLINE int java_stub_step_out(walk_handle handle, struct runtime_walk *walk)
{
	struct java_walk *java = &walk->java;
	int stop = java_stub_add(handle, java->frame.pc - (java->footing != JAVA_INTERRUPTED));
	int footing;

	if (stop || java->stub_kind == JAVA_UPCALL_STUB)
		return stop ?: java_upcall_step(handle, walk);
	footing = java_stub_caller_find(handle, java);
	java->caller_footing = footing;
	return footing < 0 ? STOP_INTERPRETER : STOP_NONE;
}

/* Where the loaded method is, or POSITION_UNKNOWN. @saved is from its frame. */
INLINE uint64_t java_interpreted_position(const struct runtime_walk *walk, uint64_t saved)
{
	const struct java_method *method = &walk->java.loaded;
	uint64_t running = walk->state.registers[JAVA_BYTECODE_REGISTER] - method->code;

	if (walk->java.footing == JAVA_INTERRUPTED && running < method->code_size)
		return running;
	/* Java 8 turns the pointer into an index during a collection. */
	if (saved >= method->code_size)
		saved -= method->code;
	return saved < method->code_size ? saved : POSITION_UNKNOWN;
}

/* Returns an enum stop. */
INLINE int java_interpreted_step(walk_handle handle, struct runtime_walk *walk)
{
	struct java_walk *java = &walk->java;
	uint64_t fp = java->frame.fp, position;

	if (java->footing == JAVA_INTERRUPTED && java_interpreter_edge_find(handle, walk)) {
		if (!java->method)
			return STOP_NONE;
		return java_frame_method_load(handle) ? frame_add(handle, java->loaded.key, 0) :
							STOP_INTERPRETER;
	}
	position = stack_word(handle, walk, fp - walk->runtime.java.frame_bytecode);
	java->method = stack_word(handle, walk, fp - JAVA_FRAME_METHOD);
	if (fp - java->frame.sp > JAVA_MAX_FRAME_SIZE || !java_frame_method_load(handle))
		return STOP_INTERPRETER;
	position = java_interpreted_position(walk, position);
	if (position == POSITION_UNKNOWN && java->loaded.code_size && java->footing == JAVA_CALLER)
		return STOP_INTERPRETER;
	java_caller_from_record(handle, fp, stack_word(handle, walk, fp - JAVA_FRAME_CALLER_SP));
	/* On arm64, an interpreted caller has room for its operands below the callee's locals. */
	if (java->caller.sp <= fp)
		java->caller.sp = fp + 16;
	return frame_add(handle, java->loaded.key, position);
}

/*
 * Whether the loaded blob has the stubs that thaw frames. In a stripped build the barrier is known
 * only as the one stub routine that Java code returns to.
 */
INLINE bool java_is_continuation_stub(struct runtime_walk *walk)
{
	const struct java_walk *java = &walk->java;

	if (java->vm.return_barrier)
		return java->vm.return_barrier - java->blob < java->blob_size;
	return java_major(walk) >= JAVA_FIRST_WITH_CONTINUATIONS && java->footing == JAVA_CALLER &&
	       word_at(walk, java_blob_word(walk, walk->runtime.java.blob_name)) ==
		       JAVA_STUB_ROUTINES;
}

/* Adds the frame, and moves to its caller. Returns an enum stop. */
WALKER int java_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;
	uint64_t pc;
	int stop;

	if (!walk)
		return STOP_BUSY;
	java = &walk->java;
	pc = java->frame.pc;
	java->caller_footing = JAVA_CALLER;
	if (pc == java->vm.return_barrier && java->footing != JAVA_INTERRUPTED)
		return java_barrier_step(handle, walk, false);
	if ((pc == java->vm.call_stub_return && !java->chunk) ||
	    (java->footing == JAVA_INTERRUPTED &&
	     pc + JAVA_CALL_STUB_SIZE - java->vm.call_stub_return <
		     JAVA_CALL_STUB_SIZE / 2 * 3UL)) {
		stop = java_entry_step(handle, walk);
	} else if (java_is_interpreter(walk, pc)) {
		stop = java_interpreted_step(handle, walk);
	} else if (!java_blob_load(handle, pc - (java->footing != JAVA_INTERRUPTED)) ||
		   (java->chunk && !java->is_nmethod)) {
		stop = STOP_INTERPRETER;
	} else if (java->is_nmethod) {
		stop = java_nmethod_step(handle, walk);
	} else if (java_is_continuation_stub(walk)) {
		return java_stub_add(handle, pc) ?: java_barrier_step(handle, walk, true);
	} else {
		stop = java_stub_step_out(handle, walk);
	}
	if (java->chunk)
		return java_frozen_advance(handle, stop);
	if (stop)
		return stop;
	/* Only the top frame may take no room, so a walk cannot go in a circle. */
	if (!java_is_code(walk, java->caller.pc) ||
	    (java->footing == JAVA_CALLER && java->caller.sp <= java->frame.sp))
		return STOP_INTERPRETER;
	if (java->caller.sp > java->frame.sp)
		java->frame.sp = java->caller.sp;
	java->frame.pc = java->caller.pc;
	java->frame.fp = java->caller.fp;
	java->footing = java->caller_footing;
	return STOP_NONE;
}

DEFINE_REPETITION(java_steps, java_step)

/* Sets the bounds of the code whose frames this walker takes over. */
INLINE int java_prepare(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	if (walk->java.vm.seed != walk->seed)
		java_vm_read(handle);
	walk->end.code_start = walk->java.vm.code_start;
	walk->end.code_size = walk->java.vm.code_size;
	return 0;
}

/*
 * A call that sets no anchor has to be found by the frame pointers of the JVM's own code. On arm64
 * those do not give the stack pointer.
 */
WALKER int java_leaf_call_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;

	if (!walk)
		return false;
	java = &walk->java;
	for (uint32_t i = 0; !ARCH_HAS_LINK_REGISTER && i < JAVA_MAX_LEAF_DEPTH; i++) {
		if (java->frame.fp - java->frame.sp > JAVA_MAX_FRAME_SIZE)
			break;
		java_caller_from_record(handle, java->frame.fp, java->frame.fp + 16);
		java->frame = java->caller;
		if (java_is_code(walk, java->frame.pc))
			return true;
	}
	return false;
}

/* Native code calls some stubs too, such as those for atomic operations. */
WALKER int java_is_stub_of_native(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	int state;

	if (!walk || walk->java.footing != JAVA_INTERRUPTED ||
	    java_is_interpreter(walk, walk->java.frame.pc) ||
	    !java_blob_load(handle, walk->java.frame.pc) || walk->java.is_nmethod ||
	    walk->java.frame_size ||
	    word_at(walk, java_blob_word(walk, walk->runtime.java.blob_name)) == JAVA_UPCALL_STUB)
		return false;
	state = java_thread_find(handle, walk->state.registers[JAVA_THREAD_REGISTER]);
	return state != JAVA_STATE_IN_JAVA;
}

/* Starts where the native walk has ended, or else at the thread's anchor. Returns an enum stop. */
WALKER int java_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct unwind_state *state;
	struct java_walk *java;
	int thread_state;

	if (!walk || !walk->end.code_size)
		return STOP_WHOLE;
	java = &walk->java;
	state = &walk->state;
	java->blob_size = 0;
	java->chunk = java->carrier_fp = java->is_freezing = 0;
	java->footing = state->is_in_call ? JAVA_TOP : JAVA_INTERRUPTED;
	java->frame = (struct java_frame){ .pc = state->pc + state->is_in_call,
					   .sp = state->registers[ARCH_SP],
					   .fp = state->known & REGISTER_BIT(ARCH_FP) ?
							 state->registers[ARCH_FP] :
							 0 };
	if (java_is_code(walk, state->pc) && !state->sp_inexact) {
		if (!java_is_stub_of_native(handle))
			return STOP_NONE;
		/* The native walk steps out of it, and it is a run of its own only for its name. */
		walk->end.first_frame = java->frame.sp + 1;
		java_stub_add(handle, java->frame.pc);
		run_end(walk, 0);
	}

	thread_state = java_thread_find(handle, 0);
	if (!thread_state)
		return STOP_WHOLE;
	java->footing = JAVA_CALLER;
	if (!java_anchor_follow(handle, java->thread + walk->runtime.java.thread_anchor)) {
		java->frame = java->caller;
		return java_is_code(walk, java->frame.pc) ? STOP_NONE : STOP_WHOLE;
	}
	/* The thread may have been detached, and attached again as another object. */
	search_cache_entry(walk, walk->search_key)->key = 0;
	if (thread_state != JAVA_STATE_IN_JAVA || !java_leaf_call_find(handle))
		return STOP_WHOLE;
	java->footing = JAVA_TOP;
	walk->end.first_frame = java->frame.sp;
	return STOP_NONE;
}
