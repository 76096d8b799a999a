/*
 * Loads LuaJIT's functions, and defines them. Include bpf/runtimes/walkers.h instead.
 *
 * A function has no name. As in debug.traceback(), it takes that of the variable or the field by
 * which it was called, so a key covers the call too.
 */
#pragma once

#include "bpf/runtimes/walk.h"

/* A search goes back through this many instructions. */
#define LUA_MAX_HEADER_DISTANCE 4096
#define LUA_MAX_ARGUMENT_INSTRUCTIONS 256

INLINE bool lua_is_pointer(uint64_t address)
{
	return address % 8 == 0 && address >= TARGET_PAGE_SIZE && !(address >> LUA_TAG_SHIFT);
}

INLINE uint64_t lua_pointer(uint64_t value)
{
	return value & ((1UL << LUA_TAG_SHIFT) - 1);
}

INLINE uint64_t lua_type(uint64_t value)
{
	return ~value >> LUA_TAG_SHIFT;
}

INLINE uint32_t lua_opcode(uint32_t instruction)
{
	return instruction & 0xff;
}

INLINE uint32_t lua_operand_a(uint32_t instruction)
{
	return instruction >> 8 & 0xff;
}

INLINE bool lua_is_call(uint32_t instruction)
{
	return lua_opcode(instruction) >= LUA_OP_CALLM && lua_opcode(instruction) <= LUA_OP_ITERN;
}

#define lua_short(walk, offset) \
	((uint16_t)((walk)->object_halves[(offset) / 4] >> (offset) % 4 * 8))
#define lua_half(walk, offset) ((walk)->object_halves[(offset) / 4])
#define lua_word(walk, offset) ((walk)->object_words[(offset) / 8])

INLINE bool lua_object_read(struct runtime_walk *walk, uint64_t address, uint64_t size,
			    uint8_t type)
{
	return lua_is_pointer(address) && walk_read(walk, walk->object, size, address) &&
	       walk->object[LUA_OBJECT_TYPE] == type;
}

/* 0 if it cannot be read. */
INLINE uint32_t lua_half_at(struct runtime_walk *walk, uint64_t address)
{
	return walk_read(walk, walk->object, 4, address) ? lua_half(walk, 0) : 0;
}

/* Loads a prototype as the caller. @pc is just after the instruction that its frame is at. */
WALKER int lua_prototype_load(walk_handle handle, uint64_t prototype, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t offset = pc - 4 - (prototype + LUA_PROTOTYPE_SIZE), key;
	struct lua_function *function;

	if (!walk || !lua_object_read(walk, prototype, LUA_PROTOTYPE_SIZE, LUA_TYPE_PROTOTYPE))
		return false;
	function = &walk->lua.caller;
	function->prototype = prototype;
	function->builtin = 0;
	function->chunk = lua_word(walk, LUA_PROTOTYPE_CHUNK);
	function->constants = lua_word(walk, LUA_PROTOTYPE_CONSTANTS);
	function->lines = lua_word(walk, LUA_PROTOTYPE_LINES);
	function->upvalue_names = lua_word(walk, LUA_PROTOTYPE_UPVALUE_NAMES);
	function->local_names = lua_word(walk, LUA_PROTOTYPE_LOCAL_NAMES);
	function->end = prototype + lua_half(walk, LUA_PROTOTYPE_TOTAL_SIZE);
	function->instruction_count = lua_half(walk, LUA_PROTOTYPE_INSTRUCTIONS);
	function->first_line = lua_half(walk, LUA_PROTOTYPE_FIRST_LINE);
	function->line_count = lua_half(walk, LUA_PROTOTYPE_LINE_COUNT);
	function->position = POSITION_UNKNOWN;
	if (offset % 4 == 0 && offset / 4 < function->instruction_count &&
	    offset / 4 <= POSITION_MASK)
		function->position = offset / 4;

	/* Prototypes have no serial number, but strings have. */
	key = key_mix(key_mix(walk->seed, prototype), function->end);
	key = key_mix(key_mix(key, function->instruction_count), function->local_names);
	key = key_mix(key, lua_word(walk, LUA_PROTOTYPE_FIRST_LINE));
	if (!lua_object_read(walk, function->chunk, LUA_STRING_TEXT, LUA_TYPE_STRING))
		return false;
	key = key_mix(key, lua_half(walk, LUA_STRING_ID));
	function->identity = key_mix(key, lua_word(walk, LUA_STRING_HASH)) | 1;
	return true;
}

/* The same for a function object. */
INLINE bool lua_function_load(walk_handle handle, struct runtime_walk *walk, uint64_t address,
			      uint64_t pc)
{
	struct lua_function *function;

	if (!lua_object_read(walk, address, LUA_FUNCTION_SIZE, LUA_TYPE_FUNCTION))
		return false;
	if (!walk->object[LUA_FUNCTION_BUILTIN])
		return lua_prototype_load(
			handle, lua_word(walk, LUA_FUNCTION_BYTECODE) - LUA_PROTOTYPE_SIZE, pc);
	function = &walk->lua.caller;
	*function = (struct lua_function){ .builtin = walk->object[LUA_FUNCTION_BUILTIN],
					   .position = POSITION_UNKNOWN };
	function->identity = key_mix(walk->seed, function->builtin) | 1;
	return true;
}

/*
 * Searches one aligned block for a function's first instruction, backwards from walk->address.
 * Returns 1 and leaves its address there, or 0 to go on, or -1.
 */
WALKER int lua_header_search(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t start, last;

	if (!walk)
		return -1;
	start = walk->address & ~(OBJECT_SIZE - 1UL);
	last = walk->address - start;
	if (!walk_read(walk, walk->object, OBJECT_SIZE, start))
		return -1;
	for (int offset = OBJECT_SIZE - 4; offset >= 0; offset -= 4) {
		if (walk->object[offset] >= LUA_OP_FUNCF && (uint64_t)offset <= last) {
			walk->address = start + offset;
			return 1;
		}
	}
	walk->address = start - 4;
	return 0;
}

/* Loads the function that has the instruction before @pc as the caller. */
INLINE bool lua_function_load_by_pc(walk_handle handle, struct runtime_walk *walk, uint64_t pc)
{
	int found = 0;

	walk->address = pc - 4;
	for (uint32_t i = 0; i < 4 * LUA_MAX_HEADER_DISTANCE / OBJECT_SIZE && !found; i++)
		found = lua_header_search(handle);
	return found > 0 && lua_prototype_load(handle, walk->address - LUA_PROTOTYPE_SIZE, pc);
}

WALKER int lua_string_add(walk_handle handle, uint64_t part, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk && lua_object_read(walk, string, LUA_STRING_TEXT, LUA_TYPE_STRING) &&
	       part_add(handle, part, 0, string + LUA_STRING_TEXT,
			lua_half(walk, LUA_STRING_LENGTH));
}

INLINE bool lua_opcode_sets_a(uint32_t opcode)
{
	return opcode == LUA_OP_ISTC || opcode == LUA_OP_ISFC || opcode == LUA_OP_UGET ||
	       (opcode >= LUA_OP_MOV && opcode <= LUA_OP_KPRI) ||
	       (opcode >= LUA_OP_FNEW && opcode <= LUA_OP_TGETR && opcode != LUA_OP_GSET);
}

INLINE bool lua_opcode_sets_from_a(uint32_t opcode)
{
	return opcode == LUA_OP_TSETM || (opcode >= LUA_OP_CALLM && opcode <= LUA_OP_RETM) ||
	       (opcode >= LUA_OP_FORI && opcode <= LUA_OP_JITERL);
}

/*
 * Whether the caller's instruction at @position may set the slot that is called. It is left in
 * walk->word, and its position in walk->size.
 */
WALKER int lua_instruction_sets_callee(walk_handle handle, uint64_t position)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t instruction, opcode, slot;

	if (!walk)
		return true;
	instruction =
		lua_half_at(walk, walk->lua.caller.prototype + LUA_PROTOTYPE_SIZE + 4 * position);
	walk->word = instruction;
	walk->size = position;
	opcode = lua_opcode(instruction);
	slot = lua_operand_a(walk->lua.call);
	if (opcode == LUA_OP_KNIL)
		return slot >= lua_operand_a(instruction) && slot <= instruction >> 16;
	if (lua_opcode_sets_from_a(opcode))
		return slot >= lua_operand_a(instruction);
	return !position || (lua_opcode_sets_a(opcode) && slot == lua_operand_a(instruction));
}

WALKER int lua_callee_source_find(walk_handle handle, uint64_t call_position)
{
	for (uint64_t i = 1; i <= LUA_MAX_ARGUMENT_INSTRUCTIONS; i++)
		if (lua_instruction_sets_callee(handle, call_position - i))
			return true;
	return false;
}

INLINE void lua_local_add(walk_handle handle, const struct lua_function *caller, uint64_t position,
			  uint32_t slot)
{
	if (caller->local_names && !(position >> 24))
		part_add(handle, LUA_PART_LOCALS, position << 8 | (slot & 0xff),
			 caller->local_names, caller->end - caller->local_names);
}

/* Sends what tells the name by which the caller has called. */
INLINE void lua_name_add(walk_handle handle, struct runtime_walk *walk)
{
	const struct lua_function *caller = &walk->lua.caller;
	uint32_t call = walk->lua.call, operand;

	if (!lua_is_call(call)) {
		part_add(handle, LUA_PART_OPERATOR, lua_opcode(call), caller->prototype, 0);
		return;
	}
	if (lua_opcode(call) >= LUA_OP_ITERC) {
		lua_local_add(handle, caller, caller->position, lua_operand_a(call) - 3);
		return;
	}
	if (!lua_callee_source_find(handle, caller->position))
		return;
	operand = walk->word >> 16;
	switch (lua_opcode(walk->word)) {
	case LUA_OP_MOV:
		lua_local_add(handle, caller, walk->size, operand);
		break;
	case LUA_OP_UGET:
		if (caller->upvalue_names)
			part_add(handle, LUA_PART_UPVALUES, operand, caller->upvalue_names,
				 caller->local_names - caller->upvalue_names);
		break;
	case LUA_OP_TGETS:
		operand &= 0xff;
		__attribute__((fallthrough));
	case LUA_OP_GGET:
		lua_string_add(handle, PART_NAME,
			       word_at(walk, caller->constants - 8 - 8UL * operand));
		break;
	default:
		break;
	}
}

INLINE void lua_function_define(walk_handle handle, struct runtime_walk *walk, bool has_call)
{
	const struct lua_function *function = &walk->lua.function;
	uint64_t width = function->line_count < 1U << 8	 ? 1 :
			 function->line_count < 1U << 16 ? 2 :
							   4;

	if (function->builtin)
		part_add(handle, LUA_PART_BUILTIN, function->builtin, walk->lua.thread.address, 0);
	else
		lua_string_add(handle, PART_FILE, function->chunk);
	if (function->lines && function->instruction_count)
		part_add(handle, PART_LINES, width, function->lines,
			 width * (function->instruction_count - 1));
	if (has_call)
		lua_name_add(handle, walk);
	definition_end(handle, function->first_line);
}

/* Adds the frame of the walk's function. If it @has_call, the caller is loaded. Returns a stop. */
INLINE int lua_frame_add(walk_handle handle, struct runtime_walk *walk, bool has_call)
{
	const struct lua_walk *lua = &walk->lua;

	if (!lua->function.identity)
		return STOP_NONE;
	walk->key = key_mix(key_mix(lua->function.identity, has_call ? lua->caller.identity : 0),
			    has_call ? lua->caller.position : 0);
	if (!key_is_defined(handle))
		lua_function_define(handle, walk, has_call);
	return frame_add(handle, walk->key, lua->function.position);
}
