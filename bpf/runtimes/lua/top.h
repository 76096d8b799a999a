/* Finds the innermost frame of a run. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/lua/frames.h"

/* The interpreter has its base in rdx and its pc in rbx. For small helpers it moves rdx to rbp. */
#define LUA_BASE_REGISTER 1
#define LUA_PC_REGISTER ARCH_AUX
#define LUA_SAVED_BASE_REGISTER ARCH_FP

/* mov [rdx - 8], rbx: the base is the callee's already, and the link there is an old one. */
#define LUA_LINK_STORE 0xf85a8948U

enum lua_top {
	LUA_TOP_LOST,
	LUA_TOP_FOUND,
	LUA_TOP_NONE, /* the run has no frame yet, or no longer */
};

INLINE uint64_t lua_register(const struct runtime_walk *walk, uint32_t number)
{
	return walk->state.known & ~walk->state.saved & REGISTER_BIT(number) ?
		       walk->state.registers[number] :
		       0;
}

INLINE int lua_top_take(walk_handle handle, struct lua_walk *lua, uint64_t base, uint64_t pc)
{
	if (lua_is_bottom(&lua->thread, base))
		return LUA_TOP_NONE;
	if (!lua_frame_load(handle, base, pc))
		return LUA_TOP_LOST;
	lua_caller_take(lua);
	return LUA_TOP_FOUND;
}

/* Takes the frame at @base if it is in C, or if its function has the instruction before @pc. */
INLINE bool lua_top_fits(walk_handle handle, struct lua_walk *lua, uint64_t base, uint64_t pc)
{
	if (!lua_frame_load(handle, base, pc) ||
	    !(lua->caller.builtin || lua_caller_has_position(lua)))
		return false;
	lua_caller_take(lua);
	return true;
}

/* During a call or a return, @base is the callee's while @pc is the caller's. */
INLINE bool lua_top_is_between(walk_handle handle, struct lua_walk *lua, uint64_t base, uint64_t pc)
{
	if (pc % 4 || lua_link_load(handle, base, pc) != LUA_LINK_CALLED)
		return false;
	lua_caller_take(lua);
	return true;
}

/* Takes the caller of the frame at @base, whose @link has not been stored yet. */
INLINE int lua_top_from_link(walk_handle handle, struct lua_walk *lua, uint64_t base, uint64_t link)
{
	int result = lua_link_load(handle, base, link);

	if (result == LUA_LINK_BROKEN || result == LUA_LINK_MOVED)
		return LUA_TOP_LOST;
	lua_caller_take(lua);
	return result == LUA_LINK_FROM_C ? LUA_TOP_NONE : LUA_TOP_FOUND;
}

/* For an interpreter whose registers are known. Returns an enum lua_top. */
WALKER int lua_interpreter_top_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t base, saved_base, pc;
	struct lua_walk *lua;

	if (!walk)
		return LUA_TOP_LOST;
	lua = &walk->lua;
	pc = lua_register(walk, LUA_PC_REGISTER);
	saved_base = lua_register(walk, LUA_SAVED_BASE_REGISTER);
	base = walk->state.is_in_call ? 0 : lua_register(walk, LUA_BASE_REGISTER);
	/* On its way back to C, the interpreter has the caller's base in the place of its pc. */
	if (lua_stack_holds(&lua->thread, pc) && !walk->state.is_in_call) {
		lua->thread.base = pc;
		return LUA_TOP_NONE;
	}
	if (lua_stack_holds(&lua->thread, base) &&
	    lua_half_at(walk, walk->state.pc) == LUA_LINK_STORE)
		return lua_top_from_link(handle, lua, base, pc);
	if (!lua_stack_holds(&lua->thread, base))
		base = lua_stack_holds(&lua->thread, saved_base) ? saved_base : lua->thread.base;
	if (lua_is_bottom(&lua->thread, base))
		return LUA_TOP_NONE;
	if (lua_top_fits(handle, lua, base, pc) || lua_top_is_between(handle, lua, base, pc))
		return LUA_TOP_FOUND;
	/* The arguments of a helper are being set, and the base has been saved. */
	if (saved_base == lua->thread.address && lua_top_fits(handle, lua, lua->thread.base, pc) &&
	    lua_caller_has_position(lua))
		return LUA_TOP_FOUND;
	if (lua_stack_holds(&lua->thread, saved_base) &&
	    lua_top_fits(handle, lua, saved_base, pc) && lua_caller_has_position(lua))
		return LUA_TOP_FOUND;
	lua_placeholder_take(lua, base);
	return LUA_TOP_FOUND;
}

/*
 * For a trace that began at @base. A snapshot's place is where the interpreter would go on, which
 * may be in a branch that was not taken. So the innermost frame gets no line.
 */
WALKER int lua_trace_top_find(walk_handle handle, uint64_t base, int state)
{
	struct runtime_walk *walk = walk_of(handle);
	struct lua_walk *lua;
	uint64_t pc;

	if (!walk)
		return LUA_TOP_LOST;
	lua = &walk->lua;
	pc = lua_trace_find(handle, walk, state);
	if (!pc || !lua_snapshot_load(handle, pc))
		return lua_top_take(handle, lua, base, 0);
	lua->trace_base = base;
	base += 8 * (walk->word & 0xff);
	pc = walk->word >> 8;
	if (lua_opcode(lua_half_at(walk, pc)) >= LUA_OP_FUNCC) {
		if (lua_top_take(handle, lua, base, 0) != LUA_TOP_FOUND)
			lua_placeholder_take(lua, base);
		return LUA_TOP_FOUND;
	}
	if (lua_top_take(handle, lua, base, pc + 4) != LUA_TOP_FOUND)
		return LUA_TOP_LOST;
	lua->function.position = POSITION_UNKNOWN;
	return LUA_TOP_FOUND;
}

/* @pc is the one that the run's C frame has saved. Returns an enum lua_top. */
INLINE int lua_top_find(walk_handle handle, struct runtime_walk *walk, uint64_t pc)
{
	struct lua_walk *lua = &walk->lua;
	uint64_t variable = lua->thread.globals + walk->runtime.lua.globals_trace_base, base;
	int32_t state;

	if (lua->native_frame == LUA_NATIVE_INTERPRETER)
		return lua_interpreter_top_find(handle);
	if (!lua->thread.is_at_top)
		return lua_top_take(handle, lua, lua->thread.base, pc);
	state = (int32_t)lua_half_at(walk, lua->thread.globals + walk->runtime.lua.globals_state);
	base = word_at(walk, variable);
	if (base && word_at(walk, variable - 8) == lua->thread.address)
		return lua_trace_top_find(handle, base, state);
	if (lua->native_frame == LUA_NATIVE_EXIT_HANDLER || state == LUA_STATE_TRACE_EXIT)
		pc = 0;
	/* A small helper may be running, for which the interpreter has not saved its base. */
	if (lua->native_frame == LUA_NATIVE_UNKNOWN && state == LUA_STATE_INTERPRETER)
		return LUA_TOP_LOST;
	return lua_top_take(handle, lua, lua->thread.base, pc);
}
