/*
 * Finds the frames that a trace stands for. Include bpf/runtimes/walkers.h instead.
 *
 * A trace pushes no frames for the calls in it. But each stretch of its code has a snapshot, from
 * which the interpreter would rebuild them.
 */
#pragma once

#include "bpf/runtimes/lua/functions.h"

/* How many traces are tried for an address that is not in the running one. */
#define LUA_MAX_SEARCHED_TRACES 2048

/* The last instructions of a trace that leads to another: perhaps an addition to sp, and a jump. */
#define LUA_JUMP_SIZE 5
#define LUA_SHORT_ADDITION_SIZE 4
#define LUA_LONG_ADDITION_SIZE 7

INLINE bool lua_trace_holds(const struct lua_trace *trace, uint64_t pc)
{
	return pc - trace->code < trace->code_size;
}

/* Loads an entry of the @table of traces. Returns whether its code holds @pc. */
WALKER int lua_trace_load(walk_handle handle, uint64_t table, uint64_t number, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	struct lua_trace *trace;

	if (!walk)
		return false;
	trace = &walk->lua.trace;
	trace->code_size = 0;
	if (!lua_object_read(walk, word_at(walk, table + 8 * number), LUA_TRACE_SIZE,
			     LUA_TYPE_TRACE))
		return false;
	trace->code = lua_word(walk, LUA_TRACE_CODE);
	trace->code_size = lua_half(walk, LUA_TRACE_CODE_SIZE);
	trace->ir = lua_word(walk, LUA_TRACE_IR);
	trace->snapshots = lua_word(walk, LUA_TRACE_SNAPSHOTS);
	trace->entries = lua_word(walk, LUA_TRACE_ENTRIES);
	trace->snapshot_count = lua_short(walk, LUA_TRACE_SNAPSHOT_COUNT);
	trace->spill_size = lua_short(walk, LUA_TRACE_SPILL_SIZE);
	trace->link = lua_short(walk, LUA_TRACE_LINK);
	return lua_trace_holds(trace, pc);
}

/* Returns the number of the trace that holds @pc, or 0. */
WALKER int lua_trace_search(walk_handle handle, uint64_t table, uint64_t count, uint64_t pc)
{
	for (uint64_t number = 1; number <= LUA_MAX_SEARCHED_TRACES && number < count; number++)
		if (lua_trace_load(handle, table, number, pc))
			return (int)number;
	return 0;
}

/*
 * Loads the trace that executes the run, and returns the address in it; or 0. The @state has no
 * trace's number while the collector runs, and the last one's in a trace's first instructions.
 */
INLINE uint64_t lua_trace_find(walk_handle handle, struct runtime_walk *walk, int32_t state)
{
	struct lua_walk *lua = &walk->lua;
	uint64_t variable = lua->thread.globals + walk->runtime.lua.globals_traces;
	uint64_t table = word_at(walk, variable), pc = walk->state.pc, key, place;
	struct search_result *cached;

	if (state > 0) {
		if (lua_trace_load(handle, table, state, pc))
			return pc;
		place = lua->c_frame - LUA_TRACE_FRAME_SIZE - lua->trace.spill_size - 8;
		if (place >= walk->state.registers[ARCH_SP] &&
		    lua_trace_holds(&lua->trace, word_at(walk, place) - 1)) {
			/* Generated code below the trace is another compiler's, such as PCRE's. */
			if (lua->native_frame == LUA_NATIVE_UNKNOWN && !walk->depth &&
			    pc - walk->end.code_start >= walk->end.code_size)
				walk->end.first_frame = place + 8;
			return walk->word - 1;
		}
	}
	if (lua->native_frame != LUA_NATIVE_UNKNOWN)
		return 0;
	key = key_mix(walk->seed, pc);
	cached = search_cache_entry(walk, key);
	if (cached->key == key && !cached->value)
		return 0;
	if (cached->key == key && lua_trace_load(handle, table, cached->value, pc))
		return pc;
	cached->key = key;
	cached->value = (uint32_t)lua_trace_search(
		handle, table, lua_half_at(walk, variable + LUA_TRACE_COUNT_FROM_TABLE), pc);
	return cached->value ? pc : 0;
}

/* Halves the range of snapshots from walk->address up to walk->size, for an @offset in the code. */
WALKER int lua_snapshots_halve(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t middle;

	if (!walk || walk->address + 1 >= walk->size)
		return false;
	middle = (walk->address + walk->size) / 2;
	walk_read(walk, walk->object, LUA_SNAPSHOT_SIZE,
		  walk->lua.trace.snapshots + middle * LUA_SNAPSHOT_SIZE);
	if (offset < lua_short(walk, LUA_SNAPSHOT_CODE_OFFSET))
		walk->size = middle;
	else
		walk->address = middle;
	return true;
}

/* Notes which instruction of the trace gives each slot its value. */
WALKER int lua_references_load(walk_handle handle, uint64_t entries, uint64_t count)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t size = 4 * count;

	OPAQUE(size);
	if (!walk || size > 4UL * LUA_SNAPSHOT_SLOTS ||
	    !walk_read(walk, walk->piece.piece.bytes, size, entries))
		return false;
	for (uint32_t i = 0; i < LUA_SNAPSHOT_SLOTS; i++) {
		walk->lua.references[i] = 0;
		OPAQUE(count);
	}
	for (uint64_t i = 0; i < LUA_SNAPSHOT_SLOTS && i < count; i++) {
		const uint8_t *entry = walk->piece.piece.bytes + 4 * i;

		walk->lua.references[entry[3]] = entry[0] | entry[1] << 8;
	}
	return true;
}

/* Whether the trace has pushed its frames and moved its base, to go on in another trace. */
INLINE bool lua_trace_has_ended(const struct lua_trace *trace, uint64_t pc)
{
	uint64_t addition = !trace->spill_size		  ? 0 :
			    trace->spill_size <= INT8_MAX ? LUA_SHORT_ADDITION_SIZE :
							    LUA_LONG_ADDITION_SIZE;

	return trace->link && trace->code + trace->code_size - pc <= LUA_JUMP_SIZE + addition;
}

/*
 * Loads the snapshot for @pc of the loaded trace. Sets walk->word to its place in bytecode << 8,
 * with how many slots its innermost base is above the trace's.
 */
WALKER int lua_snapshot_load(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct lua_trace *trace;
	uint64_t entries, count;

	if (!walk)
		return false;
	trace = &walk->lua.trace;
	if (!trace->snapshot_count || lua_trace_has_ended(trace, pc))
		return false;
	walk->address = 0;
	walk->size = trace->snapshot_count;
	for (uint32_t i = 0; i < 16 && lua_snapshots_halve(handle, pc - trace->code); i++)
		;
	if (!walk_read(walk, walk->object, LUA_SNAPSHOT_SIZE,
		       trace->snapshots + walk->address * LUA_SNAPSHOT_SIZE))
		return false;
	entries = trace->entries + 4UL * lua_half(walk, LUA_SNAPSHOT_FIRST_ENTRY);
	count = walk->object[LUA_SNAPSHOT_ENTRY_COUNT];
	return lua_references_load(handle, entries, count) && word_at(walk, entries + 4 * count);
}

/* A word of the Lua stack, as it would be after an exit from the trace; or 0. */
INLINE uint64_t lua_slot(struct runtime_walk *walk, uint64_t address)
{
	const struct lua_walk *lua = &walk->lua;
	uint64_t slot = (address + LUA_FRAME_FUNCTION - lua->trace_base) / 8, reference;

	if (!lua->trace_base || address < lua->trace_base)
		return word_at(walk, address);
	OPAQUE(slot);
	if (slot >= LUA_SNAPSHOT_SLOTS)
		return 0;
	reference = lua->references[slot];
	return reference && reference < LUA_FIRST_VARIABLE_REFERENCE ?
		       word_at(walk, lua->trace.ir + 8 * (reference + 1)) :
		       0;
}
