/* The working memory of a walk of LuaJIT's frames. */
#pragma once

#include <stdint.h>

#define LUA_SNAPSHOT_SLOTS 256

/* The function of a frame, and the place in it. */
struct lua_function {
	uint64_t prototype; /* or 0 */
	uint64_t identity;  /* 0 in a placeholder, which is not shown */
	uint64_t chunk;
	uint64_t constants;
	uint64_t lines;
	uint64_t upvalue_names;
	uint64_t local_names;
	uint64_t end;
	uint32_t instruction_count;
	uint32_t first_line;
	uint32_t line_count;
	uint32_t builtin;
	uint64_t position; /* the index of an instruction, or POSITION_UNKNOWN */
};

/* How far the walk has come in one coroutine. */
struct lua_thread {
	uint64_t address;
	uint64_t globals;
	uint64_t stack;
	uint64_t stack_size;
	uint64_t base;	  /* of the next frame, or 0 if the walk has lost it */
	uint64_t c_frame; /* the next, or 0 */
	uint64_t is_at_top;
};

struct lua_trace {
	uint64_t code;
	uint64_t code_size;
	uint64_t ir;
	uint64_t snapshots;
	uint64_t entries;
	uint32_t snapshot_count;
	uint16_t spill_size;
	uint16_t link;
};

/* What is known of the native frame that executes a run. */
enum lua_native_frame {
	LUA_NATIVE_OUTER,
	LUA_NATIVE_UNKNOWN,	/* the innermost: a trace, or a callee without a table */
	LUA_NATIVE_INTERPRETER, /* the innermost, and the walk has its registers */
	LUA_NATIVE_ENTRY,	/* the innermost, which has no Lua frame yet */
	LUA_NATIVE_EXIT_HANDLER,
};

struct lua_walk {
	struct lua_thread thread;
	struct lua_thread parked; /* one that has more runs beyond those of another */
	uint64_t c_frame;	  /* of the run */
	uint64_t search_start;	  /* for the next */
	uint64_t native_frame;	  /* an enum lua_native_frame */
	uint64_t is_in_run;

	struct lua_function function; /* of the next frame */
	struct lua_function caller;   /* and any that has just been loaded */
	uint64_t caller_base;
	uint32_t call; /* the caller's instruction */

	/* From this base up, frames are those of a snapshot, and not on the stack. Or it is 0. */
	uint64_t trace_base;
	struct lua_trace trace;
	uint16_t references[LUA_SNAPSHOT_SLOTS];
};
