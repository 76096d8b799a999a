/*
 * Decides whose the frame pointer is at the top of a run. Many builtins and all of the
 * interpreter's handlers have no frame, and neither has a function on its way in or out. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/javascript/code.h"
#include "bpf/unwind/call_site.h"

/* In bytes below the frame pointer. The first has a type, or in a function's frame a context. */
#define JS_FRAME_MARKER 8
#define JS_FRAME_FUNCTION 16
#define JS_FRAME_BYTECODE 32
#define JS_FRAME_POSITION 40

#define JS_MAX_FRAME_SIZE (64UL << 20)
#define JS_FRAME_TYPES 64

/* Words that code without a frame may have pushed after its return address. */
#define JS_MAX_PUSHED_WORDS 12

/* A function has set the frame pointer within this many bytes. */
#define JS_PROLOGUE_SIZE 96

#ifdef ARCH_X86_64
#define JS_FRAME_SET 0xe5894855	 /* push rbp; mov rbp, rsp */
#define JS_FRAME_LEFT 0x5de58b48 /* mov rsp, rbp; pop rbp */
#define JS_EPILOGUE_SIZE 24	 /* from there to the last return, which pops the arguments */
#else
#define JS_FRAME_SET 0x910003fd	 /* mov fp, sp */
#define JS_FRAME_LEFT 0xa8c17bfd /* ldp fp, lr, [sp], #16 */
#define JS_EPILOGUE_SIZE 40
#define JS_RETURN 0xd65f03c0
#endif

/* A marker is twice the type of its frame. */
INLINE bool js_is_marker(uint64_t word)
{
	return !(word & 1) && word - 1 < 2UL * JS_FRAME_TYPES;
}

/* Where the last four bytes that equal @pattern end, among the @size at @address; or 0. */
WALKER int js_pattern_find(walk_handle handle, uint64_t address, uint64_t size, uint32_t pattern)
{
	struct runtime_walk *walk = walk_of(handle);

	OPAQUE(size);
	if (!walk || size > JS_PROLOGUE_SIZE || !walk_read(walk, walk->object, size, address))
		return 0;
	for (uint32_t window = 0, i = 0; i < JS_PROLOGUE_SIZE && i < size; i++) {
		window = window << 8 | object_byte(walk, size - 1 - i);
		if (window == pattern)
			return (int)(size - i + 3);
	}
	return 0;
}

/* Whether the loaded code is interrupted before it has set the frame pointer, or after that. */
WALKER int js_is_at_edge(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t pc, offset, left;

	if (!walk)
		return false;
	pc = walk->javascript.pc;
	offset = pc - walk->javascript.code_start;
	if (offset < JS_PROLOGUE_SIZE &&
	    offset < (uint64_t)js_pattern_find(handle, pc - offset, JS_PROLOGUE_SIZE, JS_FRAME_SET))
		return true;
	left = js_pattern_find(handle, pc - JS_EPILOGUE_SIZE, JS_EPILOGUE_SIZE, JS_FRAME_LEFT);
#ifdef JS_RETURN
	if ((uint64_t)js_pattern_find(handle, pc - JS_EPILOGUE_SIZE, JS_EPILOGUE_SIZE, JS_RETURN) >
	    left)
		return false;
#endif
	return left != 0;
}

/* Whether the loaded code may be what runs in the frame. */
WALKER int js_code_fits_frame(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t fp, shared;

	if (!walk)
		return false;
	fp = walk->javascript.fp;
	if (!(stack_word(handle, walk, fp - JS_FRAME_MARKER) & 1))
		return false;
	if (walk->javascript.place == JS_BASELINE) {
		uint64_t bytecode = js_baseline_bytecode(handle, walk);

		return bytecode == stack_word(handle, walk, fp - JS_FRAME_BYTECODE);
	}
	if (!js_data_load(handle))
		return true;
	shared = js_field(walk, stack_word(handle, walk, fp - JS_FRAME_FUNCTION),
			  walk->runtime.javascript.function_shared);
	return shared == js_outermost(walk);
}

/* Sets js->caller_pc if @word returns into the frame's code. Returns whether it returns at all. */
WALKER int js_return_try(walk_handle handle, uint64_t word)
{
	struct runtime_walk *walk = walk_of(handle);
	int place;

	word = arch_code_address(word);
	if (!walk || word <= UINT16_MAX || word >> 48 || !(uint32_t)word)
		return false;
	if (!js_is_builtin(walk, word) && !call_may_end(word_at(walk, word - 8)))
		return false;
	place = js_locate(handle, word - 1);
	if (place == JS_BUILTIN || (place >= JS_BASELINE && js_code_fits_frame(handle)))
		walk->javascript.caller_pc = word - 1;
	return place != JS_FOREIGN;
}

/* Sets js->caller_pc to where code without a frame returns to, or to 0. */
INLINE void js_caller_find(walk_handle handle, struct runtime_walk *walk)
{
	struct javascript_walk *js = &walk->javascript;

	js->caller_pc = 0;
	if (ARCH_HAS_LINK_REGISTER) {
		if (js->is_leaf)
			js_return_try(handle, walk->state.registers[ARCH_LR % ARCH_REGISTERS]);
		return;
	}
	for (uint64_t at = 0; at < 8UL * JS_MAX_PUSHED_WORDS; at += 8)
		if (js->sp + at >= js->fp - JS_FRAME_FUNCTION ||
		    js_return_try(handle, stack_word(handle, walk, js->sp + at)))
			break;
}

/* Replaces the footing JS_TOP by another. */
INLINE void js_top_settle(walk_handle handle, struct runtime_walk *walk)
{
	struct javascript_walk *js = &walk->javascript;
	bool is_function = stack_word(handle, walk, js->fp - JS_FRAME_MARKER) & 1, fits;
	int place = js_locate(handle, js->pc);

	js->footing = JS_FRAMED;
	js->may_have_native_caller = place == JS_REGEXP;
	if (place == JS_REGEXP || place == JS_FOREIGN)
		return;
	if (js->fp - js->sp < (is_function ? JS_FRAME_FUNCTION : JS_FRAME_MARKER)) {
		js->footing = JS_UNBUILT;
		js->may_have_native_caller = place == JS_BUILTIN;
		return;
	}
	/* A typed frame may be the builtin's own or its caller's. Either leads to the same
	 * function. */
	if (place == JS_BUILTIN ? !is_function : !js->is_leaf)
		return;
	fits = place != JS_BUILTIN && js_code_fits_frame(handle);
	if (fits && !js_is_at_edge(handle))
		return;
	js_caller_find(handle, walk);
	if (place == JS_BUILTIN)
		js->pc = js->caller_pc ?: js->pc;
	else if (js->caller_pc || !fits)
		js->footing = JS_FRAMELESS;
}
