/*
 * Defines V8's scripts, functions and optimised code. Objects move, so no key has an address in it.
 * Each isolate numbers its own scripts and optimisations, and stays on one thread. Include
 * bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/javascript/code.h"

/* No version has changed these. */
#define JS_SCRIPT_SOURCE 8
#define JS_SCRIPT_NAME 16
#define JS_SCRIPT_LINE_OFFSET 24
#define JS_SCRIPT_TYPE 48
#define JS_SCRIPT_ID 64
#define JS_SCRIPT_SIZE 72
#define JS_DEBUG_INFO_SCRIPT 24
#define JS_SHARED_DATA 8
#define JS_SHARED_SIZE 64
#define JS_FUNCTION_KIND_MASK 31 /* of the flags, which precede the id of the literal */
#define JS_INLINING_SIZE 16
#define JS_INLINING_FUNCTION 8

#define JS_WASM_SCRIPT 3

#define JS_SCOPE_LOCAL_COUNT 24
#define JS_SCOPE_HEAD_SIZE 40
#define JS_SCOPE_TYPE_MASK 15
#define JS_SCOPE_HAS_NAME 0x3000
#define JS_SCOPE_HAS_INFERRED_NAME 0x4000

/* With this many locals, one table has all their names. */
#define JS_MANY_LOCALS 75

/* A larger source never moves, so the daemon can read it later. */
#define JS_MAX_SENT_SOURCE (128UL << 10)

/* Sets js->script_key, to 0 if js->script is no script. Returns false if that cannot be read. */
WALKER int js_script_load(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct js_memo *memo;
	struct javascript_walk *js;
	uint64_t object;
	int type;

	if (!walk)
		return false;
	js = &walk->javascript;
	object = js->script;
	memo = js_memo_of(walk, object);
	if (memo->tag == js_memo_tag(walk, object)) {
		js->script_key = memo->key;
		js->script = memo->position;
		return true;
	}
	type = js_object_load(handle, object, JS_SCRIPT_SIZE);
	if (type == walk->runtime.javascript.debug_info_type) {
		js->script = object_word(walk, JS_DEBUG_INFO_SCRIPT);
		type = js_object_load(handle, js->script, JS_SCRIPT_SIZE);
	}
	js->script_key = 0;
	if (type != walk->runtime.javascript.script_type)
		return type != JS_NO_TYPE;
	if (js_integer(object_word(walk, JS_SCRIPT_TYPE)) == JS_WASM_SCRIPT) {
		js->script_key = KEY_WEBASSEMBLY;
		return true;
	}
	/* A later worker may get this one's thread id. */
	js->script_key = key_mix(key_mix(walk->seed, walk->tid), object_word(walk, JS_SCRIPT_ID));
	js->script_key = key_mix(js->script_key,
				 js_string_length(walk, object_word(walk, JS_SCRIPT_SOURCE))) |
			 FIRST_FUNCTION_KEY;
	js_memo_set(walk, object, js->script_key, js->script);
	return true;
}

/* Loads a SharedFunctionInfo, and sets js->function_key. Returns false if @shared is none. */
WALKER int js_shared_load(walk_handle handle, uint64_t shared)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	struct javascript_walk *js;

	if (!walk)
		return false;
	layout = &walk->runtime.javascript;
	js = &walk->javascript;
	if (js_object_load(handle, shared, JS_SHARED_SIZE) != layout->shared_type)
		return false;
	js->function_data = object_word(walk, JS_SHARED_DATA);
	js->name = object_word(walk, layout->shared_name);
	js->script = object_word(walk, layout->shared_script);
	js->function_kind = object_half(walk, layout->shared_literal - 4) & JS_FUNCTION_KIND_MASK;
	js->function_key = object_half(walk, layout->shared_literal);
	if (!js_script_load(handle))
		return false;
	if (js->script_key) {
		js->function_key = key_mix(js->script_key, js->function_key);
		return true;
	}
	/* A builtin has only its name, if that. */
	walk->key = walk->seed;
	if (js_is_object(js->name) &&
	    !(js_string_find(handle, js->name, 0) && text_mix(handle, walk->address, walk->size)))
		return false;
	js->function_key = walk->key;
	return true;
}

/*
 * Sends the loaded script's source, or else where the daemon can read that. Node's own scripts are
 * in its file, on pages that are seldom in memory. Returns whether the daemon has the script.
 */
WALKER int js_script_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct script_place *source;
	struct javascript_walk *js;

	if (!walk)
		return false;
	js = &walk->javascript;
	source = &js->source;
	walk->key = js->script_key;
	if (walk->key < FIRST_FUNCTION_KEY || key_is_defined(handle))
		return true;
	if (!js_string_find(handle, js_field(walk, js->script, JS_SCRIPT_SOURCE), 0) ||
	    js->string_left)
		walk->size = 0;
	*source = (struct script_place){ .address = walk->address,
					 .size = walk->size,
					 .character_size = js->character_size,
					 .tid = walk->tid };
	source->line_offset =
		(int32_t)js_integer(js_field(walk, js->script, JS_SCRIPT_LINE_OFFSET));
	if (source->size >= 8) {
		source->first_word = word_at(walk, source->address);
		source->last_word = word_at(walk, source->address + source->size - 8);
	}
	if (source->size > JS_MAX_SENT_SOURCE || walk->piece_budget < PIECE_BUDGET / 2 ||
	    !part_add(handle, PART_LINES, 0, source->address, source->size) ||
	    walk->is_definition_lost)
		walk->is_urgent = true;
	walk->is_definition_whole = true;
	walk->is_definition_lost = false;

	if (!js_string_add(handle, walk, PART_FILE, js_field(walk, js->script, JS_SCRIPT_NAME)))
		js_string_add(handle, walk, PART_FILE,
			      js_field(walk, js->script, walk->runtime.javascript.script_url));
	walk->piece.piece.part = PART_PLACE;
	walk->piece.piece.place = *source;
	if (!walk->is_definition_lost)
		piece_emit(handle, walk, sizeof(*source));
	return definition_end(handle, 0);
}

/*
 * Sends the name in the loaded function's ScopeInfo, or else the one that the parser has inferred.
 * Returns where the function starts in its script.
 */
WALKER int js_name_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	uint64_t scope, flags, locals, at;
	bool has_name = false;

	if (!walk)
		return 0;
	layout = &walk->runtime.javascript;
	scope = walk->javascript.name;
	if (js_object_load(handle, scope, JS_SCOPE_HEAD_SIZE) != layout->scope_type) {
		js_string_add(handle, walk, PART_NAME, scope);
		return 0;
	}
	flags = object_half(walk, layout->scope_flags);
	locals = (uint32_t)js_integer(object_word(walk, JS_SCOPE_LOCAL_COUNT));
	if ((flags & JS_SCOPE_TYPE_MASK) != layout->function_scope_type)
		return 0;
	at = js_address(scope) + layout->scope_locals +
	     8 * (locals + (locals < JS_MANY_LOCALS ? locals : 1));
	if (flags & JS_SCOPE_HAS_NAME) {
		has_name = js_string_add(handle, walk, PART_NAME, word_at(walk, at));
		at += 16;
	}
	if (flags & JS_SCOPE_HAS_INFERRED_NAME) {
		if (!has_name)
			js_string_add(handle, walk, PART_NAME, word_at(walk, at));
		at += 8;
	}
	return (int)js_integer(
		word_at(walk, layout->scope_start ? js_address(scope) + layout->scope_start : at));
}

/* Sends the tables of js->bytecode, and for baseline code those of the loaded code. */
WALKER int js_positions_add(walk_handle handle, uint64_t tier)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	uint64_t bytecode;

	if (!walk)
		return 0;
	layout = &walk->runtime.javascript;
	bytecode = walk->javascript.bytecode;
	js_bytes_add(handle, walk, PART_LINES, tier,
		     js_field(walk, bytecode, layout->bytecode_positions));
	if (tier != JAVASCRIPT_BASELINE)
		return 0;
	js_bytes_add(handle, walk, PART_LINE_INDEX, 0, walk->javascript.code_positions);
	part_add(handle, PART_CODE, 0, js_address(bytecode) + layout->bytecode_start,
		 js_array_length(walk, bytecode));
	part_add(handle, PART_CODE_SIZES, 0, walk->end.base + layout->bytecode_sizes,
		 layout->bytecode_sizes_size);
	return 0;
}

/* Sets walk->key to that of the loaded function in a tier. Returns whether it is defined. */
INLINE bool js_function_is_defined(walk_handle handle, struct runtime_walk *walk, uint64_t tier)
{
	walk->key = KEY_WEBASSEMBLY;
	if (walk->javascript.script_key == KEY_WEBASSEMBLY)
		return true;
	walk->key = key_mix(walk->javascript.function_key, tier);
	return key_is_defined(handle);
}

/* Defines the loaded function, and sets walk->key. Returns whether the definition was whole. */
INLINE bool js_function_define(walk_handle handle, struct runtime_walk *walk, uint64_t tier)
{
	bool has_script = js_script_define(handle);
	int start;

	if (js_function_is_defined(handle, walk, tier))
		return true;
	walk->is_definition_whole = has_script;
	start = js_name_add(handle);
	if (tier)
		js_positions_add(handle, tier);
	walk->piece.piece.part = PART_SCRIPTS;
	walk->piece.piece.detail = walk->javascript.function_kind;
	walk->piece.piece.keys[0] = walk->javascript.script_key;
	if (!walk->is_definition_lost)
		piece_emit(handle, walk, sizeof(uint64_t));
	return definition_end(handle, (uint32_t)start);
}

/* Sets js->bytecode to the loaded function's. Baseline code or an InterpreterData may lead to it.
 */
WALKER int js_bytecode_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	struct javascript_walk *js;

	if (!walk)
		return 0;
	layout = &walk->runtime.javascript;
	js = &walk->javascript;
	js->bytecode = js->function_data;
	for (uint32_t i = 0; i < 3; i++) {
		int type = js_object_load(handle, js->bytecode, 24);

		if (type == layout->bytecode_type)
			return 0;
		js->bytecode = type == JS_NO_TYPE ?
				       0 :
				       object_word(walk, type == layout->interpreter_data_type ?
								 JS_WRAPPED_OBJECT :
								 layout->code_data);
	}
	js->bytecode = 0;
	return 0;
}

/*
 * Defines function number @index of the loaded code: the outermost, and then one for each inlined
 * call. Returns JS_FOUND after the last, and JS_NOT_FOUND if the code's data is corrupt.
 */
WALKER int js_callee_define(walk_handle handle, uint64_t index)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	int32_t literal = -1;

	if (!walk)
		return JS_NOT_FOUND;
	js = &walk->javascript;
	if (index)
		literal = (int32_t)js_field(walk, js->inlinings,
					    JS_ARRAY_ITEMS + (index - 1) * JS_INLINING_SIZE +
						    JS_INLINING_FUNCTION);
	if (!js_shared_load(handle, literal < 0 ? js_outermost(walk) :
						  js_field(walk, js->literals,
							   JS_ARRAY_ITEMS + 8UL * literal)))
		return JS_NOT_FOUND;
	/* Maglev's positions are in the bytecode. */
	if (js->is_maglev)
		js_bytecode_find(handle);
	if (!js_function_define(handle, walk,
				js->is_maglev && js->script_key ? JAVASCRIPT_INTERPRETED :
								  JAVASCRIPT_NO_TIER))
		js->is_whole = false;
	OPAQUE(index);
	js->callees[index % JAVASCRIPT_MAX_CALLEES] = walk->key;
	js->callee_scripts[index % JAVASCRIPT_MAX_CALLEES] = js->script_key;
	return index + 1 < js->callee_count ? JS_NOT_YET : JS_FOUND;
}

/* Sends the keys of the first @count callees as a part, or those of their scripts. */
WALKER int js_callees_send(walk_handle handle, uint64_t part, uint64_t count)
{
	struct runtime_walk *walk = walk_of(handle);
	const uint64_t *keys;

	if (!walk || walk->is_definition_lost)
		return 0;
	keys = part == PART_CALLEES ? walk->javascript.callees : walk->javascript.callee_scripts;
	for (uint64_t i = 0; i < JAVASCRIPT_MAX_CALLEES && i < count; i++)
		walk->piece.piece.keys[i] = keys[i];
	walk->piece.piece.part = part;
	piece_emit(handle, walk, count * sizeof(uint64_t));
	return 0;
}

/*
 * Defines the loaded optimised code as @key. A frame that is to be deoptimised returns to an @exit
 * at the end of the code, and only the table of safepoints tells which call that stands for.
 * Returns false if the code's data is corrupt.
 */
INLINE bool js_code_define(walk_handle handle, struct runtime_walk *walk, uint64_t key,
			   uint64_t exit)
{
	struct javascript_walk *js = &walk->javascript;
	int result = JS_NOT_YET;

	js->callee_count = 1 + js_array_length(walk, js->inlinings) / JS_INLINING_SIZE;
	js->is_whole = true;
	for (uint64_t i = 0; i < JAVASCRIPT_MAX_CALLEES && !result; i++)
		result = js_callee_define(handle, i);
	if (result != JS_FOUND)
		return false;
	walk->key = key;
	walk->is_definition_whole = js->is_whole;
	walk->is_definition_lost = false;
	js_callees_send(handle, PART_CALLEES, js->callee_count);
	js_callees_send(handle, PART_SCRIPTS, js->callee_count);
	js_bytes_add(handle, walk, PART_LINE_INDEX, js->exit_count, js->inlinings);
	if (js->is_maglev) {
		part_add(handle, PART_EXITS, js->exits_start,
			 js_address(js->code_data) + walk->runtime.javascript.data_id + JS_DATA_END,
			 js->exit_count * JS_EXIT_ENTRY_SIZE);
		js_bytes_add(handle, walk, PART_TRANSLATIONS, 0, js->translations);
	} else {
		js_bytes_add(handle, walk, PART_LINES, 0, js->code_positions);
	}
	if (exit || js->is_maglev)
		part_add(handle, PART_CODE, exit, js->code_start,
			 js->code_size + js->metadata_size);
	definition_end(handle, js->code_size);
	return true;
}
