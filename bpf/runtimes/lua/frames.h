/* Follows the links between the frames of one coroutine. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/lua/traces.h"

enum lua_link_result {
	LUA_LINK_BROKEN,
	LUA_LINK_CALLED,   /* by an instruction of the caller */
	LUA_LINK_INDIRECT, /* by a built-in such as pcall() */
	LUA_LINK_MOVED,	   /* the same function has moved its frame above its arguments */
	LUA_LINK_FROM_C,
};

INLINE bool lua_stack_holds(const struct lua_thread *thread, uint64_t base)
{
	return base % 8 == 0 && base - (thread->stack + LUA_FRAME_FUNCTION) < thread->stack_size;
}

INLINE bool lua_is_bottom(const struct lua_thread *thread, uint64_t base)
{
	return base == thread->stack + LUA_FRAME_FUNCTION;
}

/* Loads the frame at @base as the caller. @pc is as in lua_prototype_load(), or 0. */
WALKER int lua_frame_load(walk_handle handle, uint64_t base, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	struct lua_walk *lua;
	uint64_t value;

	if (!walk || !lua_stack_holds(&walk->lua.thread, base))
		return false;
	lua = &walk->lua;
	lua->caller_base = base;
	/* A snapshot may have a function only in a register. */
	if (lua->trace_base && base >= lua->trace_base && pc)
		return lua_function_load_by_pc(handle, walk, pc);
	value = lua_slot(walk, base - LUA_FRAME_FUNCTION);
	if (lua_type(value) == LUA_TYPE_THREAD && lua_pointer(value) == lua->thread.address) {
		lua->caller = (struct lua_function){ .position = POSITION_UNKNOWN };
		return true;
	}
	/* The constants of a trace have no tags. */
	return (lua_type(value) == LUA_TYPE_FUNCTION ||
		(lua->trace_base && base > lua->trace_base)) &&
	       lua_function_load(handle, walk, lua_pointer(value), pc);
}

INLINE bool lua_caller_has_position(const struct lua_walk *lua)
{
	return lua->caller.position != POSITION_UNKNOWN;
}

/* Sets the caller's base, and loads the caller unless it is in C. Returns a lua_link_result. */
INLINE int lua_link_follow(walk_handle handle, struct runtime_walk *walk, uint64_t base,
			   uint64_t link)
{
	struct lua_walk *lua = &walk->lua;
	uint64_t pc = 0;

	if (link % 4 == 0) {
		lua->call = lua_half_at(walk, link - 4);
		return lua_is_call(lua->call) &&
				       lua_frame_load(handle,
						      base - LUA_FRAME_FUNCTION -
							      8UL * lua_operand_a(lua->call),
						      link) &&
				       lua_caller_has_position(lua) ?
			       LUA_LINK_CALLED :
			       LUA_LINK_BROKEN;
	}
	lua->caller_base = base - (link & ~7UL);
	if (lua->caller_base >= base || !lua_stack_holds(&lua->thread, lua->caller_base))
		return LUA_LINK_BROKEN;
	switch (link % 8) {
	case LUA_LINK_C:
	case LUA_LINK_PROTECTED_C:
		return LUA_LINK_FROM_C;
	case LUA_LINK_VARARG:
		return LUA_LINK_MOVED;
	case LUA_LINK_CONTINUATION:
		if (lua_slot(walk, base - LUA_FRAME_CONTINUATION) == LUA_CONTINUATION_CALLBACK)
			return LUA_LINK_FROM_C;
		pc = lua_slot(walk, base - LUA_FRAME_CONTINUATION_PC);
		break;
	default:
		break;
	}
	if (!lua_frame_load(handle, lua->caller_base, pc))
		return LUA_LINK_BROKEN;
	if (!lua_caller_has_position(lua))
		return LUA_LINK_INDIRECT;
	lua->call = lua_half_at(walk, pc - 4);
	return LUA_LINK_CALLED;
}

WALKER int lua_link_load(walk_handle handle, uint64_t base, uint64_t link)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk ? lua_link_follow(handle, walk, base, link) : LUA_LINK_BROKEN;
}

/* Makes the frame that was last loaded the next to be added. */
INLINE void lua_caller_take(struct lua_walk *lua)
{
	lua->function = lua->caller;
	lua->thread.base = lua->caller_base;
}

/* Makes the frame at @base the next, for its link alone. */
INLINE void lua_placeholder_take(struct lua_walk *lua, uint64_t base)
{
	lua->function.identity = 0;
	lua->thread.base = base;
}
