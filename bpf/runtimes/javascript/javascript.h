/*
 * Walks V8's frames, which lie on the native stack and are chained by the frame pointer. A run goes
 * from where the thread left V8's code to the entry frame by which native code entered it. That
 * frame has the start of the run before. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/javascript/isolate.h"
#include "bpf/runtimes/javascript/names.h"

/* Of StackFrame::Type. No version has changed them. */
#define JS_ENTRY_FRAME 1
#define JS_CONSTRUCT_ENTRY_FRAME 2

/* In bytes from the frame pointer. */
#define JS_BUILTIN_EXIT_FUNCTION 24
#define JS_ENTRY_LAST_EXIT (ARCH_HAS_LINK_REGISTER ? -24 : -64)
#define JS_ENTRY_FAST_CALL_FP (JS_ENTRY_LAST_EXIT - 8)
#define JS_ENTRY_FAST_CALL_PC (JS_ENTRY_LAST_EXIT - 16)

/* The registers of a call, and of the interpreter: rdi, r12 and r9, or x1, x20 and x19. */
#define JS_FUNCTION_REGISTER (ARCH_HAS_LINK_REGISTER ? 1 : 5)
#define JS_BYTECODE_REGISTER ((ARCH_HAS_LINK_REGISTER ? 20 : 12) % ARCH_REGISTERS)
#define JS_POSITION_REGISTER ((ARCH_HAS_LINK_REGISTER ? 19 : 9) % ARCH_REGISTERS)

/* Loads a JSFunction, and defines it for a tier. Returns false if @function is none. */
WALKER int js_function_load(walk_handle handle, uint64_t function, uint64_t tier)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct js_memo *memo;

	if (!walk || !js_is_object(function))
		return false;
	memo = js_memo_of(walk, function + tier);
	if (memo->tag == js_memo_tag(walk, function + tier)) {
		walk->key = memo->key;
		return true;
	}
	if (!js_shared_load(handle,
			    js_field(walk, function, walk->runtime.javascript.function_shared)))
		return false;
	if (!walk->javascript.script_key)
		tier = JAVASCRIPT_NO_TIER;
	if (!js_function_is_defined(handle, walk, tier)) {
		if (tier == JAVASCRIPT_BASELINE)
			walk->javascript.bytecode = js_baseline_bytecode(handle, walk);
		js_function_define(handle, walk, tier);
	}
	js_memo_set(walk, function + tier, walk->key, 0);
	return true;
}

/* Where the interpreter is in the frame's bytecode, or POSITION_UNKNOWN if it is not there. */
WALKER int js_interpreter_position(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	uint64_t saved, running, start, size;
	struct javascript_walk *js;

	if (!walk)
		return POSITION_UNKNOWN;
	layout = &walk->runtime.javascript;
	js = &walk->javascript;
	js->bytecode = stack_word(handle, walk, js->fp - JS_FRAME_BYTECODE);
	saved = stack_word(handle, walk, js->fp - JS_FRAME_POSITION);
	if (js->fp - js->sp < JS_FRAME_POSITION || (uint32_t)saved)
		return POSITION_UNKNOWN;
	/* Only at the top may a builtin run in a frame that is not the interpreter's. */
	if (js->is_top && js_object_load(handle, js->bytecode, 16) != layout->bytecode_type)
		return POSITION_UNKNOWN;
	size = js->is_top ? (uint32_t)js_integer(object_word(walk, JS_ARRAY_LENGTH)) %
				    MAX_PLAUSIBLE_LENGTH :
			    MAX_PLAUSIBLE_LENGTH;
	/* Positions count from the tagged pointer. One before the start is the function's entry. */
	start = layout->bytecode_start - 1;
	saved = js_integer(saved) - start;
	running = walk->state.registers[JS_POSITION_REGISTER] - start;
	if (js->is_leaf && walk->state.registers[JS_BYTECODE_REGISTER] == js->bytecode &&
	    running < size)
		return (int)running;
	return saved < size ? (int)saved : saved + 1 ? (int)POSITION_UNKNOWN : 0;
}

/* Adds the frame of the loaded optimised code, whose data is loaded too. Returns an enum stop. */
INLINE int js_optimised_add(walk_handle handle, struct runtime_walk *walk)
{
	struct javascript_walk *js = &walk->javascript;
	uint64_t offset = js->pc - js->code_start, key;
	uint64_t exit = js->exit_count && offset + 1 >= js->exits_start ? offset + 1 : 0;

	key = key_mix(key_mix(walk->seed, walk->tid), js->optimisation);
	/* The sizes tell apart the isolates that have had this thread's id. */
	key = key_mix(key_mix(key, js->code_size << 32 | js->metadata_size), js->exits_start);
	key = key_mix(key, exit) | FIRST_FUNCTION_KEY;
	if (!key_was_sent(walk, key) && !js_code_define(handle, walk, key, exit))
		return STOP_INTERPRETER;
	js_memo_set(walk, js->pc, key, POSITION_IN_CODE | offset);
	return frame_push(handle, walk, key, POSITION_IN_CODE | offset);
}

/* Adds one frame for any number of the same marker. Returns an enum stop. */
WALKER int js_marker_add(walk_handle handle, uint64_t key)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || (walk->depth && last_frame(walk)->key == key && !last_frame(walk)->ends_run))
		return STOP_NONE;
	return frame_add(handle, key, POSITION_UNKNOWN);
}

/* Adds the function at which the walk stands. Returns an enum stop. */
INLINE int js_function_add(walk_handle handle, struct runtime_walk *walk)
{
	struct javascript_walk *js = &walk->javascript;
	const struct js_memo *memo = js_memo_of(walk, js->pc);
	uint64_t function, tier = JAVASCRIPT_NO_TIER, position = POSITION_UNKNOWN;
	int place;

	if (memo->tag == js_memo_tag(walk, js->pc))
		return frame_push(handle, walk, memo->key, memo->position);
	place = js->pc ? js_locate(handle, js->pc) : JS_BUILTIN;
	if (place == JS_OPTIMISED && js_data_load(handle))
		return js_optimised_add(handle, walk);
	if (place == JS_REGEXP)
		return js_marker_add(handle, KEY_REGULAR_EXPRESSION);

	if (js->footing != JS_FRAMED) {
		/* The register is the function's only on the way in. */
		if (place == JS_BUILTIN || !js->is_leaf ||
		    js->pc - js->code_start >= JS_PROLOGUE_SIZE ||
		    !js_function_load(handle, walk->state.registers[JS_FUNCTION_REGISTER], tier))
			return STOP_NONE;
		return frame_add(handle, walk->key, 0);
	}
	if (place == JS_BASELINE) {
		tier = JAVASCRIPT_BASELINE;
		position = js->pc - js->code_start;
	} else if (place == JS_BUILTIN) {
		position = (uint32_t)js_interpreter_position(handle);
		tier = position == POSITION_UNKNOWN ? JAVASCRIPT_NO_TIER : JAVASCRIPT_INTERPRETED;
	}
	function = stack_word(handle, walk, js->fp - JS_FRAME_FUNCTION);
	if (!js_function_load(handle, function, tier))
		return STOP_INTERPRETER;
	/* A builtin that builds or leaves the frame counts for the function's first line. */
	if (!tier && js->is_leaf && place == JS_BUILTIN)
		position = 0;
	if (walk->key == KEY_WEBASSEMBLY)
		return js_marker_add(handle, KEY_WEBASSEMBLY);
	if (place == JS_BASELINE)
		js_memo_set(walk, js->pc, walk->key, position);
	return frame_add(handle, walk->key, position);
}

/* Moves to the frame that the frame record at the frame pointer leads to. */
WALKER int js_record_follow(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;

	if (!walk)
		return 0;
	js = &walk->javascript;
	js->sp = js->fp + 16;
	js->fp = stack_word(handle, walk, js->sp - 16);
	js->pc = arch_code_address(stack_word(handle, walk, js->sp - 8)) - 1;
	js->is_leaf = js->is_top = false;
	return 0;
}

/* Ends the run at the frame, and moves to its native caller. Returns an enum stop. */
WALKER int js_run_leave(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	int stop = STOP_NONE;

	if (!walk)
		return STOP_BUSY;
	/* The run needs a frame to end with, though only builtins have run. */
	if (!walk->depth || last_frame(walk)->ends_run)
		stop = frame_add(handle, KEY_NONE, POSITION_UNKNOWN);
	stop = stop ?: run_hand_back(walk, walk->javascript.fp);
	js_record_follow(handle);
	walk->javascript.footing = JS_SEARCHING;
	return stop;
}

/* The frame is an entry frame. Returns an enum stop. */
WALKER int js_entry_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t exit, fast_fp = 0, fast_pc;
	struct javascript_walk *js;
	bool is_built;
	int stop;

	if (!walk)
		return STOP_BUSY;
	js = &walk->javascript;
	is_built = js->sp <= js->fp + JS_ENTRY_FAST_CALL_PC;
	fast_pc = stack_word(handle, walk, js->fp + JS_ENTRY_FAST_CALL_PC);
	if (walk->runtime.javascript.has_fast_call_exits)
		fast_fp = stack_word(handle, walk, js->fp + JS_ENTRY_FAST_CALL_FP);
	exit = stack_word(handle, walk, js->fp + JS_ENTRY_LAST_EXIT);
	stop = js_run_leave(handle);
	if (stop || !is_built)
		return stop;
	if (!exit && !fast_fp)
		return STOP_WHOLE;
	js->fp = fast_fp ?: exit;
	js->pc = fast_fp ? arch_code_address(fast_pc) - 1 : 0;
	js->footing = JS_FRAMED;
	return STOP_NONE;
}

INLINE bool js_has_frame_pointer(const struct javascript_walk *js)
{
	return js->fp % 8 == 0 && js->fp - js->sp <= JS_MAX_FRAME_SIZE;
}

INLINE bool js_is_wasm_frame(const struct runtime_walk *walk, uint64_t marker)
{
	const struct javascript_layout *layout = &walk->runtime.javascript;

	return marker &&
	       (marker == 2UL * layout->wasm_frame || marker == 2UL * layout->wasm_entry_frame);
}

/* Whether the frame at which the walk stands is V8's. If so, the run begins there. */
WALKER int js_run_try(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	uint64_t marker;
	bool may_fit;

	if (!walk || !js_has_frame_pointer(&walk->javascript))
		return false;
	js = &walk->javascript;
	marker = stack_word(handle, walk, js->fp - JS_FRAME_MARKER);
	/* Anything is there before the first push, and on arm64 in V8 10's regular expressions. */
	may_fit = js_is_object(marker) || js_is_marker(marker) ||
		  (js->is_leaf && js->fp == js->sp) ||
		  (ARCH_HAS_LINK_REGISTER && !walk->runtime.javascript.regexp_frame);
	if (!js_is_builtin(walk, js->pc) &&
	    (js_is_text(walk, js->pc) ||
	     !(js_is_wasm_frame(walk, marker) || (may_fit && js_locate(handle, js->pc)))))
		return false;
	js->footing = JS_TOP;
	js->is_top = true;
	if (!walk->runs)
		walk->end.first_frame = js->sp;
	return true;
}

/* Goes by the frame pointers of native code until it comes to V8's. Returns an enum stop. */
INLINE int js_search_step(walk_handle handle, struct runtime_walk *walk)
{
	uint64_t sp = walk->javascript.sp;
	bool may_be_builtin;

	if (!js_has_frame_pointer(&walk->javascript))
		return STOP_WHOLE;
	/* A native function without a frame has left the frame pointer as its caller's. */
	may_be_builtin =
		js_is_marker(stack_word(handle, walk, walk->javascript.fp - JS_FRAME_MARKER));
	js_record_follow(handle);
	if (js_run_try(handle) && may_be_builtin && !walk->runs)
		walk->end.first_frame = sp;
	return STOP_NONE;
}

/* Adds what a frame with a type shows. Returns an enum stop. */
INLINE int js_typed_add(walk_handle handle, struct runtime_walk *walk, uint64_t marker)
{
	const struct javascript_layout *layout = &walk->runtime.javascript;

	if (!js_is_marker(marker))
		return STOP_INTERPRETER;
	if (js_is_wasm_frame(walk, marker))
		return js_marker_add(handle, KEY_WEBASSEMBLY);
	if (marker == 2UL * layout->regexp_frame)
		return js_marker_add(handle, KEY_REGULAR_EXPRESSION);
	if (marker == 2UL * layout->builtin_exit_frame &&
	    js_function_load(
		    handle,
		    stack_word(handle, walk, walk->javascript.fp + JS_BUILTIN_EXIT_FUNCTION),
		    JAVASCRIPT_NO_TIER))
		return frame_add(handle, walk->key, POSITION_UNKNOWN);
	return STOP_NONE;
}

/* Adds the frame, and moves to its caller. Returns an enum stop. */
WALKER int javascript_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	uint64_t marker;
	int stop;

	if (!walk)
		return STOP_BUSY;
	js = &walk->javascript;
	if (js->footing == JS_SEARCHING)
		return js_search_step(handle, walk);
	if (!js_has_frame_pointer(js))
		return STOP_INTERPRETER;
	js->may_have_native_caller = false;
	if (js->footing == JS_TOP)
		js_top_settle(handle, walk);

	/* Reading the frame from its lowest word fills the stack buffer once. */
	stack_word_read(handle, js->fp - JS_FRAME_POSITION);
	marker = stack_word(handle, walk, js->fp - JS_FRAME_MARKER);
	if (js->footing != JS_FRAMED || js->may_have_native_caller || marker & 1)
		stop = js_function_add(handle, walk);
	else if (marker == 2UL * JS_ENTRY_FRAME || marker == 2UL * JS_CONSTRUCT_ENTRY_FRAME)
		return js_entry_step(handle);
	else
		stop = js_typed_add(handle, walk, marker);
	if (stop)
		return stop;

	if (js->footing == JS_FRAMELESS) {
		js->pc = js->caller_pc;
		js->is_leaf = false;
	} else if (js->may_have_native_caller &&
		   !js_locate(handle,
			      arch_code_address(stack_word(handle, walk, js->fp + 8)) - 1)) {
		return js_run_leave(handle);
	} else {
		js_record_follow(handle);
	}
	js->footing = JS_FRAMED;
	return STOP_NONE;
}

DEFINE_REPETITION(javascript_steps, javascript_step)

/* The walker takes over the builtins. It takes all generated code too, since they are set. */
INLINE int javascript_prepare(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->end.code_start = walk->end.base + walk->runtime.builtins_start;
	walk->end.code_size = walk->runtime.builtins_size;
	return 0;
}

/* Starts where the native walk has ended. It may have lacked a table there. Returns an enum stop.
 */
WALKER int javascript_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	uint64_t exit;

	if (!walk)
		return STOP_BUSY;
	js = &walk->javascript;
	js->pc = walk->state.pc;
	js->sp = walk->state.registers[ARCH_SP];
	js->fp = walk->state.known & REGISTER_BIT(ARCH_FP) ? walk->state.registers[ARCH_FP] : 0;
	js->is_leaf = !walk->state.is_in_call;
	js->footing = JS_SEARCHING;
	js_copy_recall(walk);
	exit = js_run_try(handle) ? 0 : js_exit_find(handle, walk);
	if (exit) {
		js->fp = exit;
		js->pc = js->is_leaf = 0;
		js->footing = JS_FRAMED;
	}
	return STOP_NONE;
}
