/*
 * Adds HotSpot's frames, and defines their methods, sites and stubs. A frame's method cannot be
 * freed while the frame is on the stack, so this has no race. Include bpf/runtimes/walkers.h
 * instead.
 */
#pragma once

#include "bpf/runtimes/java/memory.h"

/* A PcDesc has its offset in the code, and then that of its scope. */
#define JAVA_PC_DESC_SIZE 16
#define JAVA_MAX_PC_DESC_BITS 20

/* A StubCodeDesc has the next one, its group and its name; its begin and end are side by side. */
#define JAVA_STUB_NAME 16
#define JAVA_MAX_STUBS 512
#define JAVA_STUB_ALIGNMENT 16
#define JAVA_STUB_NAME_SIZE 96

/* Most names of classes fit into a read of this size. */
#define JAVA_USUAL_SYMBOL_SIZE 128

INLINE uint64_t java_object_short(const struct runtime_walk *walk, uint64_t offset)
{
	return object_half(walk, offset) >> 8 * (offset & 2) & 0xffff;
}

/* Mixes a symbol's text into the walk's key. The count of references before it keeps changing. */
WALKER int java_symbol_mix(walk_handle handle, uint64_t symbol)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t start, end;

	if (!walk || !object_read(handle, symbol, JAVA_USUAL_SYMBOL_SIZE))
		return 0;
	start = walk->runtime.java.symbol_text;
	end = start + java_object_short(walk, walk->runtime.java.symbol_length);
	if (end > JAVA_USUAL_SYMBOL_SIZE && !object_read(handle, symbol, OBJECT_SIZE))
		return 0;
	walk->key = key_mix(walk->key, end);
	if (start < 8 && end >= 8)
		walk->key = key_mix(walk->key, walk->object_words[0] >> 8 * start);
	object_mix(handle, 8, end);
	return 0;
}

/*
 * Reads java->method, and starts walk->key. Addresses are reused once a class is unloaded, so the
 * key also covers the class's name and the start of the lines.
 */
WALKER int java_method_read(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	struct java_walk *java;
	uint64_t size, name;

	if (!walk || walk->java.method % 8)
		return false;
	layout = &walk->runtime.java;
	java = &walk->java;
	java->const_method = word_at(walk, java->method + layout->method_const);
	if (!object_read(handle, java->const_method, layout->const_size))
		return false;
	java->pool = object_word(walk, layout->const_pool);
	java->loaded.code = java->const_method + layout->const_size;
	java->loaded.code_size = java_object_short(walk, layout->const_code_size);
	size = 8UL * object_half(walk, layout->const_words);
	name = java_object_short(walk, layout->const_name);
	java->lines_size = size - layout->const_size - java->loaded.code_size;
	if (java->lines_size > MAX_PLAUSIBLE_LENGTH || !name || java->pool % 8)
		return false;
	if (!(java_object_short(walk, layout->const_flags) & layout->has_lines_flag))
		java->lines_size = 0;

	java->class = word_at(walk, java->pool + layout->pool_class);
	java->name = word_at(walk, java->pool + layout->pool_size + 8 * name);
	java->class_name = word_at(walk, java->class + layout->class_name);
	if (!java->name || !java->class_name || (java->name | java->class_name) % 8)
		return false;
	walk->key = key_mix(key_mix(walk->seed, java->method), size << 16 | name);
	walk->key = key_mix(key_mix(walk->key, java->name), java->class_name);
	if (java->lines_size >= 4)
		walk->key =
			key_mix(walk->key, (uint32_t)word_at(walk, java->loaded.code +
									   java->loaded.code_size));
	java_symbol_mix(handle, java->class_name);
	return true;
}

INLINE void java_symbol_add(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			    uint64_t symbol)
{
	if (object_read(handle, symbol, 8))
		part_add(handle, part, 0, symbol + walk->runtime.java.symbol_text,
			 java_object_short(walk, walk->runtime.java.symbol_length));
}

/* A part that is on an absent page is left out, and the definition is sent again next time. */
WALKER int java_method_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	const struct java_walk *java;
	uint64_t file;

	if (!walk)
		return false;
	layout = &walk->runtime.java;
	java = &walk->java;
	java_symbol_add(handle, walk, PART_NAME, java->name);
	java_symbol_add(handle, walk, PART_OWNER, java->class_name);
	file = (uint16_t)word_at(walk, layout->pool_file ? java->pool + layout->pool_file :
							   java->class + layout->class_file);
	if (file)
		java_symbol_add(handle, walk, PART_FILE,
				word_at(walk, java->pool + layout->pool_size + 8 * file));
	if (java->lines_size)
		part_add(handle, PART_LINES, 0, java->loaded.code + java->loaded.code_size,
			 java->lines_size);
	return definition_end(handle, 0);
}

enum java_method_state {
	JAVA_METHOD_CORRUPT,
	JAVA_METHOD_INCOMPLETE,
	JAVA_METHOD_DEFINED,
};

/* Sets java->loaded to java->method, and sends its definition if that is new. */
INLINE enum java_method_state java_method_load(walk_handle handle, struct runtime_walk *walk)
{
	struct java_walk *java = &walk->java;
	uint64_t tag = key_mix(walk->serial * GOLDEN, java->method), index = tag;
	struct java_method *seen;
	bool is_defined;

	OPAQUE(index);
	seen = &java->methods[index % JAVA_METHOD_CACHE_SIZE];
	if (seen->tag == tag) {
		java->loaded = *seen;
		return JAVA_METHOD_DEFINED;
	}
	if (!java_method_read(handle))
		return JAVA_METHOD_CORRUPT;
	is_defined = key_is_defined(handle) || java_method_define(handle);
	java->loaded.tag = tag;
	java->loaded.key = walk->key;
	if (!is_defined)
		return JAVA_METHOD_INCOMPLETE;
	*seen = java->loaded;
	return JAVA_METHOD_DEFINED;
}

/* java_method_load() for a frame that is no site. Returns false if the method is corrupt. */
WALKER int java_frame_method_load(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk && java_method_load(handle, walk) != JAVA_METHOD_CORRUPT;
}

/* Halves the PcDescs among which the first at or after @offset is. Returns false at the end. */
WALKER int java_pc_desc_step(walk_handle handle, uint64_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t half, desc;

	if (!walk || !walk->java.left)
		return false;
	half = walk->java.left / 2;
	if (!walk_read(walk, &walk->word, 8, walk->java.next + half * JAVA_PC_DESC_SIZE))
		return false;
	desc = walk->word;
	if ((int64_t)(int32_t)desc < (int64_t)offset) {
		walk->java.next += (half + 1) * JAVA_PC_DESC_SIZE;
		walk->java.left -= half + 1;
	} else {
		walk->java.scope = desc >> 32;
		walk->java.left = half;
	}
	return true;
}

/*
 * Sets java->scope to that of the code just before @pc in the loaded nmethod, or to 0. Returns
 * false if the search could not be finished.
 */
WALKER int java_scope_find(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	uint64_t offset;

	if (!walk)
		return 0;
	layout = &walk->runtime.java;
	offset = pc - java_blob_part(walk, &layout->code);
	walk->java.scope = 0;
	walk->java.next = java_blob_part(walk, &layout->pcs);
	walk->java.left =
		(java_blob_part(walk, &layout->pcs_end) - walk->java.next) / JAVA_PC_DESC_SIZE;
	if (walk->java.left >> JAVA_MAX_PC_DESC_BITS)
		return false;
	for (uint32_t i = 0; i < JAVA_MAX_PC_DESC_BITS && java_pc_desc_step(handle, offset); i++)
		;
	return !walk->java.left;
}

/* Decodes the integer at @offset of the object into walk->word. Returns the offset after it. */
WALKER int java_integer_read(walk_handle handle, uint32_t offset)
{
	struct runtime_walk *walk = walk_of(handle);
	uint32_t sum = 0, index = 0;

	if (!walk)
		return 0;
	while (java_integer_add(&sum, index, object_byte(walk, offset + index), java_major(walk)))
		index++;
	walk->word = sum;
	return (int)(offset + index + 1);
}

/* Reads java->scope into java->method and walk->size, its bytecode's index, and moves outward. */
WALKER int java_scope_read(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t outer, method;
	int offset;

	if (!walk ||
	    !walk_read(walk, walk->object, 16,
		       java_blob_part(walk, &walk->runtime.java.scopes) + walk->java.scope))
		return false;
	offset = java_integer_read(handle, 0);
	outer = walk->word;
	offset = java_integer_read(handle, offset);
	method = walk->word;
	java_integer_read(handle, offset);
	/* The index has 1 added. Before that come the entry of a method, and its monitor's. */
	walk->size = walk->word && walk->word <= UINT16_MAX + 1 ? walk->word - 1 : 0;
	if (outer >= walk->java.scope || !method)
		return false;
	walk->java.scope = outer;
	walk->java.method = word_at(walk, java_blob_part(walk, &walk->runtime.java.metadata) +
						  8 * (method - 1));
	return true;
}

/* Notes the loaded method as scope number @index. */
WALKER int java_scope_note(walk_handle handle, uint64_t index, uint64_t position)
{
	struct runtime_walk *walk = walk_of(handle);

	OPAQUE(index);
	if (walk)
		walk->java.scopes[index % JAVA_MAX_SCOPES] =
			(struct interpreted_frame){ .key = walk->java.loaded.key,
						    .position = position };
	return 0;
}

/* Sends the first @count scopes as the site walk->key. */
WALKER int java_scopes_send(walk_handle handle, uint64_t count)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	for (uint64_t i = 0; i < JAVA_MAX_SCOPES && i < count; i++)
		walk->piece.piece.scopes[i] = walk->java.scopes[i];
	walk->piece.piece.part = PART_SCOPES;
	piece_emit(handle, walk, count * sizeof(struct interpreted_frame));
	return 0;
}

/*
 * Defines the site @key from java->scope outward, with all its methods. Without a scope, the site
 * is the nmethod's own method at @position. Returns false if it is corrupt.
 */
WALKER int java_site_define(walk_handle handle, uint64_t key, uint64_t position)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;

	if (!walk)
		return false;
	java = &walk->java;
	java->method = java_blob_word(walk, walk->runtime.java.nmethod_method);
	java->left = true; /* every method so far is defined */
	walk->size = position;
	for (uint64_t count = 1; count <= JAVA_MAX_SCOPES; count++) {
		enum java_method_state state;

		if (java->scope && !java_scope_read(handle))
			return false;
		state = java_method_load(handle, walk);
		if (state == JAVA_METHOD_CORRUPT)
			return false;
		java->left &= state == JAVA_METHOD_DEFINED;
		java_scope_note(handle, count - 1, walk->size);
		if (java->scope)
			continue;
		walk->key = key;
		walk->is_definition_whole = java->left;
		walk->is_definition_lost = false;
		java_scopes_send(handle, count);
		definition_end(handle, 0);
		return true;
	}
	return false;
}

INLINE uint64_t java_site_key(const struct runtime_walk *walk, uint64_t place)
{
	return key_mix(key_mix(key_mix(walk->seed, walk->java.blob), walk->java.compile_id),
		       place) |
	       FIRST_FUNCTION_KEY;
}

/*
 * Adds the frame of the loaded nmethod. Few return addresses are on many stacks, so a caller's site
 * goes by its address, without a search. A leaf's goes by its scope. Returns an enum stop.
 */
INLINE int java_site_add(walk_handle handle, struct runtime_walk *walk, bool is_in_prologue)
{
	struct java_walk *java = &walk->java;
	bool is_leaf = java->footing == JAVA_INTERRUPTED;

	java->scope = 0;
	if (is_leaf && !is_in_prologue && !java_scope_find(handle, java->frame.pc + 1))
		return STOP_INTERPRETER;
	walk->key =
		java_site_key(walk, is_leaf ? java->scope << 1 | is_in_prologue : java->frame.pc);
	if (!key_is_defined(handle)) {
		if ((!is_leaf && !is_in_prologue && !java_scope_find(handle, java->frame.pc)) ||
		    !java_site_define(handle, walk->key, is_in_prologue ? 0 : POSITION_UNKNOWN))
			return STOP_INTERPRETER;
	}
	return frame_add(handle, walk->key, POSITION_SITE);
}

/* Looks at one StubCodeDesc. If that holds @pc, walk->address becomes its name. */
WALKER int java_stub_step(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t begin;

	if (!walk || !object_read(handle, walk->java.next, walk->runtime.java.stub_begin + 16))
		return false;
	walk->java.next = walk->object_words[0];
	begin = object_word(walk, walk->runtime.java.stub_begin);
	if (pc - begin >= object_word(walk, walk->runtime.java.stub_begin + 8) - begin)
		return true;
	walk->address = object_word(walk, JAVA_STUB_NAME);
	return false;
}

/* Adds a frame at @pc in the loaded blob, which is no nmethod. Returns an enum stop. */
WALKER int java_stub_add(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	uint64_t name, size;
	bool has_stubs;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.java;
	name = java_blob_word(walk, layout->blob_name);
	walk->java.stub_kind = word_at(walk, name);
	has_stubs = walk->java.stub_kind == JAVA_STUB_ROUTINES && layout->stubs;
	walk->key = key_mix(key_mix(walk->seed, name), walk->java.stub_kind);
	walk->key = key_mix(walk->key, has_stubs ? pc / JAVA_STUB_ALIGNMENT : 0);
	if (key_is_defined(handle))
		return frame_add(handle, walk->key, POSITION_UNKNOWN);

	walk->address = name;
	walk->java.next = has_stubs ? word_at(walk, walk->end.base + layout->stubs) : 0;
	for (uint32_t i = 0; i < JAVA_MAX_STUBS && java_stub_step(handle, pc); i++)
		;
	size = TARGET_PAGE_SIZE - walk->address % TARGET_PAGE_SIZE;
	if (!part_add(handle, PART_BASE_NAME, 0, walk->address, JAVA_STUB_NAME_SIZE) &&
	    size < JAVA_STUB_NAME_SIZE) {
		walk->is_definition_whole = true;
		part_add(handle, PART_BASE_NAME, 0, walk->address, size);
	}
	definition_end(handle, 0);
	return frame_add(handle, walk->key, POSITION_UNKNOWN);
}
