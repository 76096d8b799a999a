/* Builds LuaJIT's state in the memory of a target of tests/support/walked.h. */
#pragma once

#include "tests/support/walked.h"

#define MADE_STACK_SIZE 4096UL
#define MADE_LUA_STACK_SIZE (256UL << 10)
#define MADE_INTERPRETER 0x400000UL
#define MADE_TRACE 0x500000UL
#define MADE_SPILLS 32

/* Each function has these instructions, one on each line. The second calls what the first gets. */
enum {
	MADE_HEADER,
	MADE_GET,
	MADE_CALL,
	MADE_INDEX,
	MADE_INSTRUCTIONS,
};

struct made_lua {
	struct target *target;
	uint64_t globals;
	uint64_t thread; /* the one that frames are pushed to */
	uint64_t c_frame;
};

static inline uint64_t lua_new(struct made_lua *made, size_t size)
{
	uint64_t address = TARGET_START + made->target->memory.count;

	for (size_t i = 0; i < (size + 7) / 8; i++)
		buffer_append(&made->target->memory, &(uint64_t){ 0 }, 8);
	return address;
}

static inline void lua_put(struct made_lua *made, uint64_t address, uint64_t value, size_t size)
{
	memcpy(made->target->memory.items + (address - TARGET_START), &value, size);
}

static inline uint64_t lua_get(struct made_lua *made, uint64_t address)
{
	current_target = made->target;
	return target_word(address);
}

static inline uint64_t lua_object(struct made_lua *made, uint8_t type, size_t size)
{
	uint64_t object = lua_new(made, size);

	lua_put(made, object + LUA_OBJECT_TYPE, type, 1);
	return object;
}

static inline uint64_t lua_string(struct made_lua *made, const char *text)
{
	uint64_t string = lua_object(made, LUA_TYPE_STRING, LUA_STRING_TEXT + strlen(text));

	lua_put(made, string + LUA_STRING_LENGTH, strlen(text), 4);
	for (size_t i = 0; text[i]; i++)
		lua_put(made, string + LUA_STRING_TEXT + i, text[i], 1);
	return string;
}

/* The address after an instruction of @function. */
static inline uint64_t lua_pc(struct made_lua *made, uint64_t function, uint64_t position)
{
	return lua_get(made, function + LUA_FUNCTION_BYTECODE) + 4 * (position + 1);
}

/* A function of app.lua that begins at @line, and calls the global @callee. */
static inline uint64_t lua_function(struct made_lua *made, uint32_t line, const char *callee)
{
	const uint32_t code[] = { LUA_OP_FUNCF, LUA_OP_GGET, LUA_OP_CALLM + 1, LUA_OP_TGETV };
	uint64_t prototype =
		lua_object(made, LUA_TYPE_PROTOTYPE, LUA_PROTOTYPE_SIZE + sizeof(code));
	uint64_t constant = lua_new(made, 8), lines = lua_new(made, OBJECT_SIZE);
	uint64_t function = lua_object(made, LUA_TYPE_FUNCTION, LUA_FUNCTION_SIZE);

	for (size_t i = 0; i < MADE_INSTRUCTIONS; i++) {
		lua_put(made, prototype + LUA_PROTOTYPE_SIZE + 4 * i, code[i], 4);
		lua_put(made, lines + i, i + 1, 1);
	}
	lua_put(made, constant, lua_string(made, callee), 8);
	lua_put(made, prototype + LUA_PROTOTYPE_INSTRUCTIONS, MADE_INSTRUCTIONS, 4);
	lua_put(made, prototype + LUA_PROTOTYPE_CONSTANTS, constant + 8, 8);
	lua_put(made, prototype + LUA_PROTOTYPE_CHUNK, lua_string(made, "@app.lua"), 8);
	lua_put(made, prototype + LUA_PROTOTYPE_FIRST_LINE, line, 4);
	lua_put(made, prototype + LUA_PROTOTYPE_LINE_COUNT, MADE_INSTRUCTIONS, 4);
	lua_put(made, prototype + LUA_PROTOTYPE_LINES, lines, 8);
	lua_put(made, function + LUA_FUNCTION_BYTECODE, prototype + LUA_PROTOTYPE_SIZE, 8);
	return function;
}

static inline uint64_t lua_c_function(struct made_lua *made)
{
	uint64_t function = lua_object(made, LUA_TYPE_FUNCTION, LUA_FUNCTION_SIZE);

	lua_put(made, function + LUA_FUNCTION_BUILTIN, 1, 1);
	return function;
}

static inline uint64_t lua_base(struct made_lua *made)
{
	return lua_get(made, made->thread + LUA_THREAD_BASE);
}

static inline uint64_t lua_top_function(struct made_lua *made)
{
	return lua_pointer(lua_get(made, lua_base(made) - LUA_FRAME_FUNCTION));
}

/* Pushes a frame, and has the interpreter at its last instruction. Returns its base. */
static inline uint64_t lua_push(struct made_lua *made, uint64_t function, uint64_t distance,
				uint64_t link)
{
	struct unwind_state *state = &made->target->walk.state;
	uint64_t base = lua_base(made) + distance;

	lua_put(made, base - LUA_FRAME_FUNCTION,
		~(uint64_t)LUA_TYPE_FUNCTION << LUA_TAG_SHIFT | function, 8);
	lua_put(made, base - LUA_FRAME_LINK, link, 8);
	lua_put(made, made->thread + LUA_THREAD_BASE, base, 8);
	state->registers[LUA_BASE_REGISTER] = base;
	state->registers[LUA_PC_REGISTER] = lua_pc(made, function, MADE_INDEX);
	return base;
}

static inline uint64_t lua_call(struct made_lua *made, uint64_t function)
{
	return lua_push(made, function, LUA_FRAME_FUNCTION,
			lua_pc(made, lua_top_function(made), MADE_CALL));
}

static inline void lua_thread_start(struct made_lua *made, size_t size)
{
	uint64_t stack = lua_new(made, size);

	made->thread = lua_object(made, LUA_TYPE_THREAD, LUA_THREAD_SIZE);
	lua_put(made, made->thread + LUA_THREAD_GLOBALS, made->globals, 8);
	lua_put(made, made->thread + LUA_THREAD_STACK, stack, 8);
	lua_put(made, made->thread + LUA_THREAD_STACK_END,
		stack + size - LUA_STACK_RESERVE - LUA_FRAME_FUNCTION, 8);
	lua_put(made, made->thread + LUA_THREAD_BASE, stack + LUA_FRAME_FUNCTION, 8);
}

static inline uint64_t lua_call_from_c(struct made_lua *made, uint64_t function)
{
	made->c_frame -= 2UL * LUA_C_FRAME_SIZE;
	lua_put(made, made->c_frame + LUA_C_FRAME_THREAD, made->thread, 8);
	lua_put(made, made->c_frame + LUA_C_FRAME_PREVIOUS,
		lua_get(made, made->thread + LUA_THREAD_C_FRAME), 8);
	lua_put(made, made->thread + LUA_THREAD_C_FRAME, made->c_frame, 8);
	made->target->walk.state.registers[ARCH_SP] = made->c_frame;
	return lua_push(made, function, 32, 32 + LUA_LINK_C);
}

/*
 * Has the thread run the trace numbered 2, from its top frame. In the second half of the trace's 64
 * bytes, that frame has called @inlined.
 */
static inline void lua_trace_run(struct made_lua *made, uint64_t inlined)
{
	struct runtime_walk *walk = &made->target->walk;
	const struct lua_layout *layout = &walk->runtime.lua;
	uint64_t trace = lua_object(made, LUA_TYPE_TRACE, LUA_TRACE_SIZE),
		 table = lua_new(made, 24);
	uint64_t snapshots = lua_new(made, 2UL * LUA_SNAPSHOT_SIZE), entries = lua_new(made, 20);
	uint64_t ir = lua_new(made, 24), caller = lua_top_function(made);

	lua_put(made, entries, (lua_pc(made, caller, MADE_GET) - 4) << 8, 8);
	lua_put(made, entries + 8, 3U << 24 | 1, 4);
	lua_put(made, entries + 12, (lua_pc(made, inlined, MADE_GET) - 4) << 8 | 2, 8);
	lua_put(made, ir + 16, lua_pc(made, caller, MADE_CALL), 8);
	lua_put(made, snapshots + LUA_SNAPSHOT_SIZE + LUA_SNAPSHOT_FIRST_ENTRY, 2, 4);
	lua_put(made, snapshots + LUA_SNAPSHOT_SIZE + LUA_SNAPSHOT_CODE_OFFSET, 32, 2);
	lua_put(made, snapshots + LUA_SNAPSHOT_SIZE + LUA_SNAPSHOT_ENTRY_COUNT, 1, 1);
	lua_put(made, trace + LUA_TRACE_SNAPSHOT_COUNT, 2, 2);
	lua_put(made, trace + LUA_TRACE_IR, ir, 8);
	lua_put(made, trace + LUA_TRACE_SNAPSHOTS, snapshots, 8);
	lua_put(made, trace + LUA_TRACE_ENTRIES, entries, 8);
	lua_put(made, trace + LUA_TRACE_CODE, MADE_TRACE, 8);
	lua_put(made, trace + LUA_TRACE_CODE_SIZE, 64, 4);
	lua_put(made, trace + LUA_TRACE_SPILL_SIZE, MADE_SPILLS, 2);
	lua_put(made, table + 16, trace, 8);
	lua_put(made, made->globals + layout->globals_traces, table, 8);
	lua_put(made, made->globals + layout->globals_traces + LUA_TRACE_COUNT_FROM_TABLE, 3, 4);
	lua_put(made, made->globals + layout->globals_state, 2, 4);
	lua_put(made, made->globals + layout->globals_trace_base - 8, made->thread, 8);
	lua_put(made, made->globals + layout->globals_trace_base, lua_base(made), 8);
	walk->state.pc = MADE_TRACE + 40;
	walk->state.registers[ARCH_SP] = made->c_frame - LUA_TRACE_FRAME_SIZE - MADE_SPILLS;
}

/* Its coroutine has a stack of @size bytes, and no frames. */
static inline struct made_lua lua_create(size_t size)
{
	struct made_lua made = { .target = target_create((struct runtime){
					 .kind = RUNTIME_LUA,
					 .builtins_start = MADE_INTERPRETER,
					 .builtins_size = 4096,
					 .lua = { .globals_trace_base = 16,
						  .globals_traces = 24,
						  .prologues = { MADE_INTERPRETER + 101 },
						  .epilogues = { MADE_INTERPRETER + 200 } } }) };
	struct runtime_walk *walk = &made.target->walk;

	walk->stack_pointer = lua_new(&made, MADE_STACK_SIZE);
	walk->thread_pointer = made.c_frame = walk->stack_pointer + MADE_STACK_SIZE;
	walk->state.pc = MADE_INTERPRETER;
	walk->state.known = ALL_REGISTERS;
	made.globals = lua_new(&made, 64);
	lua_thread_start(&made, size);
	return made;
}

/* main chunk > total > sort, which is in C and calls a function of line 30 > price */
static inline struct made_lua lua_shop_create(void)
{
	struct made_lua made = lua_create(512);

	lua_call_from_c(&made, lua_function(&made, 0, "total"));
	lua_call(&made, lua_function(&made, 20, "sort"));
	lua_call(&made, lua_c_function(&made));
	lua_call_from_c(&made, lua_function(&made, 30, "price"));
	lua_call(&made, lua_function(&made, 10, "round"));
	return made;
}
