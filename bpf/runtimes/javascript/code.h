/*
 * Finds the code that holds an address. A function's own code is no guide, since it may have been
 * replaced while a frame runs the old one. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/javascript/objects.h"

/* Instructions start at a multiple of this, after their header. */
#define JS_CODE_ALIGNMENT (ARCH_HAS_LINK_REGISTER ? 32UL : 64UL)

/* The blocks that are searched for a header. Most code has it in the first two. */
#define JS_MAX_CODE_BLOCKS 1024
#define JS_BLOCK_COST 3

#define JS_HEADER_CODE 8
#define JS_CODE_SIZE 64
#define JS_CODE_KIND_MASK 15
#define JS_WRAPPED_OBJECT 8 /* in an InterpreterData, and a SharedFunctionInfoWrapper */

/* An isolate may have a copy of the builtins at the end of its code, at a multiple of this. */
#define JS_HEAP_PAGE_SIZE (256UL << 10)
#define JS_MAX_COPY_PAGES 16

/* The items of a DeoptimizationData, in bytes from its optimisation id. */
enum javascript_data_item {
	JS_DATA_SHARED = 8,
	JS_DATA_INLININGS = 16,
	JS_DATA_EXITS_START = 24,
	JS_DATA_EAGER_EXITS = 32,
	JS_DATA_LAZY_EXITS = 40,
	JS_DATA_END = 48, /* an entry for each exit follows */
};

#define JS_EXIT_ENTRY_SIZE 24

/* Loads the code whose header may be at @header, if that holds @pc. Returns an enum js_search. */
WALKER int js_header_try(walk_handle handle, uint64_t header, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct javascript_layout *layout;
	struct javascript_walk *js;
	uint64_t code, kind;

	if (!walk || !walk_read(walk, walk->object, JS_CODE_SIZE, header))
		return JS_NOT_FOUND;
	layout = &walk->runtime.javascript;
	js = &walk->javascript;
	if (js_type_of(walk, walk->object_words[0]) != layout->header_type)
		return JS_NOT_YET;
	code = object_word(walk, JS_HEADER_CODE);
	if (!layout->has_code_in_header &&
	    (!js_is_object(code) || !walk_read(walk, walk->object, JS_CODE_SIZE, js_address(code))))
		return JS_NOT_FOUND;
	js->code_start = header + layout->header_size;
	js->code_size = object_half(walk, layout->code_size);
	js->metadata_size = object_half(walk, layout->code_size + 4);
	js->code_data = object_word(walk, layout->code_data);
	js->code_positions = object_word(walk, layout->code_positions);
	kind = object_half(walk, layout->code_flags) & JS_CODE_KIND_MASK;
	js->is_maglev = kind == layout->maglev_kind;
	js->place = kind > layout->baseline_kind  ? JS_OPTIMISED :
		    kind == layout->baseline_kind ? JS_BASELINE :
		    kind == layout->regexp_kind	  ? JS_REGEXP :
						    JS_BUILTIN;
	return pc - js->code_start < js->code_size && js->code_size < MAX_PLAUSIBLE_LENGTH ?
		       JS_FOUND :
		       JS_NOT_FOUND;
}

/* Tries each header from walk->address down to the start of its block. */
WALKER int js_block_search(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || !walk_read(walk, walk->javascript.block, JS_BLOCK_SIZE,
				walk->address & -(uint64_t)JS_BLOCK_SIZE))
		return JS_NOT_FOUND;
	walk->read_budget -= JS_BLOCK_COST;
	for (uint32_t i = 0; i < JS_BLOCK_SIZE / JS_CODE_ALIGNMENT; i++) {
		uint64_t header = walk->address, index = header / 8, map;
		int result = JS_NOT_YET;

		OPAQUE(index);
		map = walk->javascript.block[index % (JS_BLOCK_SIZE / 8)];
		/* V8's heap lies above 4 GiB, and few instructions look like such an address. */
		if ((map >> 32) - 1 < UINT16_MAX && !(map & 6))
			result = js_header_try(handle, header, pc);
		walk->address = header - JS_CODE_ALIGNMENT;
		if (result || header % JS_BLOCK_SIZE < JS_CODE_ALIGNMENT)
			return result;
	}
	return JS_NOT_YET;
}

INLINE uint64_t js_copy_key(const struct runtime_walk *walk)
{
	return key_mix(walk->seed, walk->tid);
}

/* Whether @pc is in a copy of the builtins, which is then remembered for the thread. */
WALKER int js_copy_find(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t start = pc & -JS_HEAP_PAGE_SIZE;

	if (!walk || !walk->runtime.javascript.first_builtin_word)
		return false;
	for (uint32_t i = 0; i < JS_MAX_COPY_PAGES; i++, start -= JS_HEAP_PAGE_SIZE) {
		if (pc - start >= walk->runtime.builtins_size)
			break;
		if (word_at(walk, start) != walk->runtime.javascript.first_builtin_word)
			continue;
		walk->javascript.builtins_copy = start;
		*search_cache_entry(walk, js_copy_key(walk)) =
			(struct search_result){ .key = js_copy_key(walk), .value = start };
		return true;
	}
	return false;
}

INLINE void js_copy_recall(struct runtime_walk *walk)
{
	const struct search_result *cached = search_cache_entry(walk, js_copy_key(walk));

	walk->javascript.builtins_copy = 0;
	if (cached->key == walk->search_key &&
	    word_at(walk, cached->value) == walk->runtime.javascript.first_builtin_word)
		walk->javascript.builtins_copy = cached->value;
}

INLINE bool js_is_builtin(const struct runtime_walk *walk, uint64_t pc)
{
	uint64_t copy = walk->javascript.builtins_copy;

	return pc - walk->end.code_start < walk->end.code_size ||
	       (copy && pc - copy < walk->end.code_size);
}

INLINE bool js_is_text(const struct runtime_walk *walk, uint64_t pc)
{
	const struct javascript_layout *layout = &walk->runtime.javascript;

	return pc - walk->end.base - layout->text_start < layout->text_size;
}

/* Returns an enum js_place. For compiled code it sets the walk's code too. */
WALKER int js_locate(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t line = pc & -JS_CODE_ALIGNMENT, tag, index;
	struct js_code_hint *hint;
	int result = JS_NOT_YET;

	if (!walk)
		return JS_FOREIGN;
	if (js_is_builtin(walk, pc))
		return JS_BUILTIN;
	if (js_is_text(walk, pc))
		return JS_FOREIGN;
	index = tag = key_mix(walk->seed, line);
	OPAQUE(index);
	hint = &walk->javascript.hints[index % JS_HINT_CACHE_SIZE];
	if (hint->tag == tag >> 32 && js_header_try(handle, line - hint->distance, pc) == JS_FOUND)
		return (int)walk->javascript.place;

	walk->address = line - walk->runtime.javascript.header_size;
	for (uint32_t i = 0; i < JS_MAX_CODE_BLOCKS && !result; i++)
		result = js_block_search(handle, pc);
	if (result != JS_FOUND)
		return js_copy_find(handle, pc) ? JS_BUILTIN : JS_FOREIGN;
	hint->tag = tag >> 32;
	hint->distance = line - walk->javascript.code_start + walk->runtime.javascript.header_size;
	return (int)walk->javascript.place;
}

/* Reads the data of the optimised code. Returns false if the code cannot be deoptimised. */
WALKER int js_data_load(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct javascript_walk *js;
	uint64_t id;

	if (!walk)
		return false;
	js = &walk->javascript;
	id = walk->runtime.javascript.data_id;
	if (!js_is_object(js->code_data) ||
	    !object_fetch(walk, js_address(js->code_data), id + JS_DATA_END) ||
	    JS_ARRAY_ITEMS + 8 * js_integer(object_word(walk, JS_ARRAY_LENGTH)) <
		    (int64_t)id + JS_DATA_END)
		return false;
	js->literals = object_word(walk, walk->runtime.javascript.data_literals);
	js->translations = object_word(walk, JS_ARRAY_ITEMS);
	js->optimisation = object_word(walk, id);
	js->outermost = object_word(walk, id + JS_DATA_SHARED);
	js->inlinings = object_word(walk, id + JS_DATA_INLININGS);
	js->exits_start = js_integer(object_word(walk, id + JS_DATA_EXITS_START));
	js->exit_count = (uint32_t)js_integer(object_word(walk, id + JS_DATA_EAGER_EXITS) +
					      object_word(walk, id + JS_DATA_LAZY_EXITS));
	return true;
}

/* The SharedFunctionInfo that the loaded data's code was compiled for. */
INLINE uint64_t js_outermost(struct runtime_walk *walk)
{
	return walk->runtime.javascript.is_shared_wrapped ?
		       js_field(walk, walk->javascript.outermost, JS_WRAPPED_OBJECT) :
		       walk->javascript.outermost;
}

/* The bytecode that the baseline code was compiled from. */
INLINE uint64_t js_baseline_bytecode(walk_handle handle, struct runtime_walk *walk)
{
	return js_object_load(handle, walk->javascript.code_data, 16) ==
			       walk->runtime.javascript.interpreter_data_type ?
		       object_word(walk, JS_WRAPPED_OBJECT) :
		       walk->javascript.code_data;
}
