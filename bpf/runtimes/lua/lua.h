/*
 * Walks LuaJIT's frames. Include bpf/runtimes/walkers.h instead.
 *
 * No variable leads to a Lua state. But each call of the interpreter has a C frame on the native
 * stack, which points at its coroutine, and traces run just below that frame. So the walker takes
 * the native walk over at the interpreter and at generated code, and makes a run of each C frame.
 */
#pragma once

#include "bpf/runtimes/lua/top.h"
#include "bpf/runtimes/stack.h"

/*
 * How much of the native stack is searched for the innermost C frame, and for each further one.
 * PCRE alone takes 32 KiB for a compiled pattern.
 */
#define LUA_MAX_C_FRAME_DISTANCE (64UL << 10)
#define LUA_MAX_OUTER_C_FRAME_DISTANCE (16UL << 10)
#define LUA_C_FRAME_ALIGNMENT 16

/* Frames may lie this far beyond the end that a coroutine gives for its stack. */
#define LUA_STACK_RESERVE 48

/* Whether @frame is the innermost C frame of a coroutine, which is then in walk->object. */
WALKER int lua_c_frame_is_at(walk_handle handle, uint64_t frame)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t thread, previous;

	if (!walk)
		return false;
	thread = stack_word(handle, walk, frame + LUA_C_FRAME_THREAD);
	if (!lua_is_pointer(thread))
		return false;
	previous = stack_word(handle, walk, frame + LUA_C_FRAME_PREVIOUS) &
		   ~(uint64_t)LUA_C_FRAME_FLAGS;
	if (previous &&
	    (previous <= frame || previous % LUA_C_FRAME_ALIGNMENT || previous >> LUA_TAG_SHIFT))
		return false;
	walk->address = thread;
	walk->lua.c_frame = frame;
	return lua_object_read(walk, thread, LUA_THREAD_SIZE, LUA_TYPE_THREAD) &&
	       (lua_word(walk, LUA_THREAD_C_FRAME) & ~(uint64_t)LUA_C_FRAME_FLAGS) == frame;
}

WALKER int lua_c_frame_search(walk_handle handle, uint64_t start, uint64_t end)
{
	for (uint64_t done = 0; done < LUA_MAX_C_FRAME_DISTANCE; done += LUA_C_FRAME_ALIGNMENT) {
		uint64_t frame = start + done;

		OPAQUE(frame);
		if (frame + LUA_C_FRAME_SIZE > end)
			break;
		if (lua_c_frame_is_at(handle, frame))
			return true;
	}
	return false;
}

/* Moves on to the next C frame, and to its coroutine. Returns an enum stop. */
WALKER int lua_c_frame_next(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct lua_walk *lua;
	uint64_t end;

	if (!walk)
		return STOP_BUSY;
	lua = &walk->lua;
	if (!lua->thread.c_frame) {
		lua->thread = lua->parked;
		lua->parked.c_frame = 0;
	}
	end = lua->thread.c_frame      ?:
		      walk->stack_size ? walk->stack_pointer + walk->stack_size :
					 UINT64_MAX;
	if (walk->runs && end > lua->search_start + LUA_MAX_OUTER_C_FRAME_DISTANCE)
		end = lua->search_start + LUA_MAX_OUTER_C_FRAME_DISTANCE;
	if (!lua_c_frame_search(handle, lua->search_start, end)) {
		lua->c_frame = lua->thread.c_frame;
		if (!lua->c_frame)
			return STOP_WHOLE;
		return lua->c_frame < lua->search_start ? STOP_INTERPRETER : STOP_NONE;
	}
	if (lua->parked.c_frame)
		return STOP_INTERPRETER;
	lua->parked = lua->thread;
	lua->thread.address = walk->address;
	lua->thread.globals = lua_word(walk, LUA_THREAD_GLOBALS);
	lua->thread.stack = lua_word(walk, LUA_THREAD_STACK);
	lua->thread.stack_size =
		lua_word(walk, LUA_THREAD_STACK_END) + LUA_STACK_RESERVE - lua->thread.stack;
	lua->thread.base = lua_word(walk, LUA_THREAD_BASE);
	lua->thread.is_at_top = true;
	return STOP_NONE;
}

/* A frame without a function stands for an empty run, and for a gap if it does not end one. */
WALKER int lua_run_end(walk_handle handle, uint64_t anchor, int has_gap)
{
	struct runtime_walk *walk = walk_of(handle);
	int stop = STOP_NONE;

	if (!walk)
		return STOP_BUSY;
	walk->lua.is_in_run = false;
	walk->lua.trace_base = 0;
	walk->lua.native_frame = LUA_NATIVE_OUTER;
	if (has_gap) {
		walk->lua.thread.base = walk->lua.thread.is_at_top = 0;
		stop = frame_add(handle, KEY_NONE, POSITION_UNKNOWN);
	}
	if (!stop && (has_gap || !walk->depth || last_frame(walk)->ends_run))
		stop = frame_add(handle, KEY_NONE, POSITION_UNKNOWN);
	return stop ?: run_hand_back(walk, anchor);
}

INLINE int lua_run_finish(walk_handle handle, const struct lua_walk *lua, bool has_gap)
{
	return lua_run_end(handle, lua->c_frame + LUA_C_FRAME_RECORD, has_gap);
}

/* Generated code that a function in C has called is not a trace. */
INLINE void lua_callees_leave(struct runtime_walk *walk)
{
	uint64_t state = walk->lua.thread.globals + walk->runtime.lua.globals_state;

	if (walk->lua.native_frame == LUA_NATIVE_UNKNOWN &&
	    walk->state.pc - walk->end.code_start >= walk->end.code_size &&
	    (int32_t)lua_half_at(walk, state) == LUA_STATE_C)
		walk->end.first_frame = walk->lua.c_frame;
}

/* Returns an enum stop. */
INLINE int lua_run_begin(walk_handle handle, struct runtime_walk *walk)
{
	struct lua_walk *lua = &walk->lua;
	int result = lua_c_frame_next(handle);

	if (result)
		return result;
	lua_callees_leave(walk);
	if (!walk_read(walk, walk->object, LUA_C_FRAME_PREVIOUS + 8, lua->c_frame) ||
	    lua_word(walk, LUA_C_FRAME_THREAD) != lua->thread.address)
		return STOP_INTERPRETER;
	lua->search_start = lua->c_frame + LUA_C_FRAME_SIZE;
	lua->thread.c_frame = lua_word(walk, LUA_C_FRAME_PREVIOUS) & ~(uint64_t)LUA_C_FRAME_FLAGS;
	if ((int32_t)lua_half(walk, LUA_C_FRAME_RESULTS) < 0 ||
	    lua->native_frame == LUA_NATIVE_ENTRY)
		return lua_run_finish(handle, lua, false);
	result = lua_top_find(handle, walk, lua_word(walk, LUA_C_FRAME_PC));
	lua->thread.is_at_top = false;
	lua->is_in_run = true;
	return result == LUA_TOP_FOUND ? STOP_NONE :
					 lua_run_finish(handle, lua, result == LUA_TOP_LOST);
}

/* Adds one frame. Each link leads down the stack, so there is no cycle. Returns an enum stop. */
INLINE int lua_frame_step(walk_handle handle, struct runtime_walk *walk)
{
	struct lua_walk *lua = &walk->lua;
	uint64_t base = lua->thread.base;
	int link = lua_link_load(handle, base, lua_slot(walk, base - LUA_FRAME_LINK)), stop;

	if (link == LUA_LINK_BROKEN)
		return lua_run_finish(handle, lua, true);
	lua->thread.base = lua->caller_base;
	if (link == LUA_LINK_MOVED)
		return STOP_NONE;
	stop = lua_frame_add(handle, walk, link == LUA_LINK_CALLED);
	if (stop)
		return stop;
	if (link == LUA_LINK_FROM_C || lua_is_bottom(&lua->thread, lua->caller_base))
		return lua_run_finish(handle, lua, false);
	lua_caller_take(lua);
	return STOP_NONE;
}

/* Returns an enum stop. */
WALKER int lua_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return STOP_BUSY;
	return walk->lua.is_in_run ? lua_frame_step(handle, walk) : lua_run_begin(handle, walk);
}

DEFINE_REPETITION(lua_steps, lua_step)

INLINE bool lua_range_holds(struct lua_range range, uint64_t address)
{
	return address - range.start < range.size;
}

/*
 * In a prologue or an epilogue, returns how many words lie below the return address; or else -1.
 * The interpreter's CFI does not describe those. @pc is an address in the file.
 */
WALKER int lua_pushed_words(walk_handle handle, uint64_t pc)
{
	/* A digit for each byte of the instructions, from the right. */
	const uint64_t pushed = 0x4332210, left = 0x0123344;
	struct runtime_walk *walk = walk_of(handle);

	for (uint32_t i = 0; walk && i < LUA_MAX_PROLOGUES; i++) {
		uint64_t offset = pc + 1 - walk->runtime.lua.prologues[i];

		if (offset < 7)
			return (int)(pushed >> 4 * offset & 15);
	}
	for (uint32_t i = 0; walk && i < LUA_MAX_EPILOGUES; i++) {
		uint64_t offset = pc - walk->runtime.lua.epilogues[i];

		if (offset < 7)
			return (int)(left >> 4 * offset & 15);
	}
	return -1;
}

/* Makes an empty run of a native frame that has @words below its return address. */
INLINE int lua_bare_frame_pass(walk_handle handle, struct runtime_walk *walk, uint64_t words)
{
	uint64_t place = walk->state.registers[ARCH_SP] + 8 * words;

	walk->lua.search_start = (place + LUA_C_FRAME_ALIGNMENT) & -LUA_C_FRAME_ALIGNMENT;
	return lua_run_end(handle, words ? place - 8 : place | ANCHOR_IS_RETURN_ADDRESS, false);
}

/* Whether a call from C has no frame yet. Until it has, the link is in the place of the pc. */
INLINE bool lua_is_entering(const struct runtime_walk *walk, uint64_t pc)
{
	return lua_range_holds(walk->runtime.lua.entries, pc) &&
	       (!lua_range_holds(walk->runtime.lua.dispatch, pc) ||
		lua_register(walk, LUA_PC_REGISTER) % 4 == LUA_LINK_C);
}

/* Tells what kind of frame the native walk has stopped at. Returns an enum stop. */
WALKER int lua_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct lua_layout *layout;
	struct lua_walk *lua;
	uint64_t pc, sp;
	int words;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.lua;
	lua = &walk->lua;
	pc = walk->state.pc - walk->end.base;
	sp = walk->state.registers[ARCH_SP];
	lua->thread.c_frame = lua->parked.c_frame = lua->is_in_run = lua->trace_base = 0;
	lua->search_start = (sp + LUA_C_FRAME_ALIGNMENT - 1) & -LUA_C_FRAME_ALIGNMENT;
	lua->native_frame = LUA_NATIVE_UNKNOWN;
	if (walk->state.pc - walk->end.code_start >= walk->end.code_size)
		return STOP_NONE;
	if (lua_range_holds(layout->exit_handler, pc)) {
		lua->native_frame = LUA_NATIVE_EXIT_HANDLER;
		return STOP_NONE;
	}
	words = lua_pushed_words(handle, pc);
	if (words >= 0)
		return lua_bare_frame_pass(handle, walk, words);
	if (sp % LUA_C_FRAME_ALIGNMENT) {
		/* A subroutine, such as floor(), may be called by the interpreter, C or a trace. */
		uint64_t caller = stack_word(handle, walk, sp);

		if (caller - walk->end.code_start >= walk->end.code_size)
			return lua_range_holds(layout->text, caller - walk->end.base) ?
				       lua_bare_frame_pass(handle, walk, 0) :
				       STOP_NONE;
	}
	lua->native_frame = lua_is_entering(walk, pc) ? LUA_NATIVE_ENTRY : LUA_NATIVE_INTERPRETER;
	if (lua_c_frame_is_at(handle, lua->search_start) ||
	    lua_c_frame_is_at(handle, lua->search_start + LUA_TRACE_FRAME_SIZE))
		return STOP_NONE;
	/* The coroutine does not point at the frame yet, or no longer. */
	return lua_bare_frame_pass(handle, walk,
				   (lua->search_start - sp + LUA_C_FRAME_SIZE) / 8 - 1);
}

WALKER int lua_prepare(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->end.code_start = walk->end.base + walk->runtime.builtins_start;
	walk->end.code_size = walk->runtime.builtins_size;
	return 0;
}
