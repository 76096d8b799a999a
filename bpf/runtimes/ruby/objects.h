/* Reads CRuby's strings, arrays, symbols and classes. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/walk.h"

#define CRUBY_SLOT_SIZE 40

/* An entry of a hash table is its hash, its key and its value. */
#define CRUBY_TABLE_ENTRY_SIZE 24

/* Locks are larger on arm64, so a field of the VM may be this many words further on. */
#define CRUBY_VM_SLACK 4

enum ruby_search {
	CRUBY_SEARCHING,
	CRUBY_FOUND,
	CRUBY_NOT_FOUND,
};

INLINE bool ruby_object_read(walk_handle handle, const struct runtime_walk *walk, uint64_t object,
			     uint64_t type)
{
	return object_read(handle, object, CRUBY_SLOT_SIZE) &&
	       (object_word(walk, 0) & CRUBY_TYPE_MASK) == type;
}

INLINE bool ruby_is_imemo(uint64_t flags, uint64_t kind)
{
	return (flags & (CRUBY_MEMO_MASK << CRUBY_MEMO_SHIFT | CRUBY_TYPE_MASK)) ==
	       (kind << CRUBY_MEMO_SHIFT | CRUBY_MEMO);
}

/* Sets walk->address and walk->size to a string's text. Returns false if it is no string. */
WALKER int ruby_string_read(walk_handle handle, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	uint64_t flags;

	if (!walk || !ruby_object_read(handle, walk, string, CRUBY_STRING))
		return false;
	layout = &walk->runtime.ruby;
	flags = object_word(walk, 0);
	walk->size = object_word(walk, CRUBY_STRING_LENGTH);
	walk->address = object_word(walk, CRUBY_STRING_POINTER);
	if (!(flags & CRUBY_STRING_IS_OUTSIDE)) {
		walk->address = string + layout->string_inside;
		if (layout->string_length_mask)
			walk->size =
				flags >> CRUBY_STRING_LENGTH_SHIFT & layout->string_length_mask;
	}
	return walk->size <= MAX_PLAUSIBLE_LENGTH;
}

/* Sets walk->address to an array's item. Returns false if there is none. */
WALKER int ruby_item_read(walk_handle handle, uint64_t array, uint64_t index)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t flags, length, items;

	if (!walk || !ruby_object_read(handle, walk, array, CRUBY_ARRAY))
		return false;
	flags = object_word(walk, 0);
	length = object_word(walk, CRUBY_ARRAY_LENGTH);
	items = object_word(walk, CRUBY_ARRAY_POINTER);
	if (flags & CRUBY_ARRAY_IS_INSIDE) {
		length = flags >> CRUBY_ARRAY_LENGTH_SHIFT & walk->runtime.ruby.array_length_mask;
		items = array + CRUBY_ARRAY_ITEMS;
	}
	walk->address = index < length ? word_at(walk, items + 8 * index) : 0;
	return walk->address != 0;
}

/* A path is a string, or that and its real path in an array. */
INLINE bool ruby_path_read(walk_handle handle, struct runtime_walk *walk, uint64_t path)
{
	return ruby_string_read(handle, ruby_item_read(handle, path, 0) ? walk->address : path);
}

/* As ruby_string_read(), for the name of an ID. */
INLINE bool ruby_id_read(walk_handle handle, struct runtime_walk *walk, uint64_t id)
{
	uint64_t serial = id > walk->runtime.ruby.last_operator_id ? id >> CRUBY_ID_SHIFT : id;

	return walk->runtime.root &&
	       ruby_item_read(
		       handle,
		       word_at(walk, walk->end.base + walk->runtime.root + CRUBY_SYMBOLS_NAMES),
		       serial / CRUBY_NAMES_PER_ARRAY) &&
	       ruby_item_read(handle, walk->address, serial % CRUBY_NAMES_PER_ARRAY * 2) &&
	       ruby_string_read(handle, walk->address);
}

/* No header has this ID's number, since it is given out as the interpreter starts. */
INLINE bool ruby_id_is_class_path(walk_handle handle, struct runtime_walk *walk, uint64_t id)
{
	const uint64_t head = 0x707373616c635f5f, tail = 0x5f5f687461707373; /* __classpath__ */

	return ruby_id_read(handle, walk, id) && walk->size == 13 &&
	       word_at(walk, walk->address) == head && word_at(walk, walk->address + 5) == tail;
}

/* Looks at one of a class's instance variables. */
WALKER int ruby_variable_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;
	uint64_t id, place;

	if (!walk || !walk->ruby.next)
		return CRUBY_NOT_FOUND;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	if (layout->class_extension) {
		id = word_at(walk, ruby->variables + 8);
		place = ruby->variables + 16;
		ruby->variables += CRUBY_TABLE_ENTRY_SIZE;
		ruby->next--;
	} else {
		if (!object_read(handle, ruby->shapes + ruby->next * layout->shape_size, 64) ||
		    !object_half(walk, layout->shape_count))
			return CRUBY_NOT_FOUND;
		id = object_word(walk, layout->shape_id);
		place = ruby->variables + 8UL * object_half(walk, layout->shape_count) - 8;
		ruby->next = object_half(walk, layout->shape_parent);
	}
	if (ruby->wanted ? id != ruby->wanted : !ruby_id_is_class_path(handle, walk, id))
		return CRUBY_SEARCHING;
	walk->address = word_at(walk, place);
	return CRUBY_FOUND;
}

/* The VM has the list of shapes and then its first, the root, which has no parent. */
WALKER int ruby_shapes_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t i = 0; walk && i < CRUBY_VM_SLACK; i++) {
		uint64_t field = walk->ruby.vm + walk->runtime.ruby.vm_shapes + 8 * i;
		uint64_t shapes = word_at(walk, field);

		walk->ruby.shapes = shapes;
		if (shapes == word_at(walk, field + 8) && object_read(handle, shapes, 64) &&
		    object_half(walk, walk->runtime.ruby.shape_parent) == UINT32_MAX)
			return true;
	}
	return false;
}

#define CRUBY_MAX_VARIABLES 256

/* Sets walk->address to a class's instance variable: the one with @id, or for 0 its path. */
WALKER int ruby_variable_read(walk_handle handle, uint64_t class, uint64_t id)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	int result = CRUBY_SEARCHING;
	struct ruby_walk *ruby;

	if (!walk)
		return false;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	ruby->wanted = id;
	if (layout->class_extension) {
		uint64_t table = word_at(walk, word_at(walk, class + layout->class_extension) +
						       layout->extension_table);

		ruby->variables = table ? word_at(walk, table + layout->table_entries) : 0;
		ruby->next = table ? word_at(walk, table + layout->table_bound) : 0;
	} else {
		ruby->variables = word_at(walk, class + layout->class_variables);
		ruby->next = ruby_shapes_find(handle) ? word_at(walk, class) >> 32 : 0;
	}
	for (uint32_t i = 0; i < CRUBY_MAX_VARIABLES && !result; i++)
		result = ruby_variable_step(handle);
	return result == CRUBY_FOUND;
}

/* Sets walk->address to a class's field, or where that version has none to the variable @id. */
INLINE bool ruby_class_field_read(walk_handle handle, struct runtime_walk *walk, uint64_t class,
				  uint64_t offset, uint64_t id)
{
	if (!offset)
		return ruby_variable_read(handle, class, id);
	walk->address = word_at(walk, class + offset);
	return true;
}

INLINE bool ruby_is_module(uint64_t flags)
{
	return (flags & CRUBY_TYPE_MASK) == CRUBY_CLASS ||
	       (flags & CRUBY_TYPE_MASK) == CRUBY_MODULE;
}

/* Sends the name of a method's class or module. An anonymous one, or a plain object's, has none. */
INLINE void ruby_owner_add(walk_handle handle, struct runtime_walk *walk, uint64_t owner)
{
	const struct ruby_layout *layout = &walk->runtime.ruby;
	uint64_t flags = word_at(walk, owner), detail = 0;

	if ((flags & CRUBY_TYPE_MASK) == CRUBY_CLASS && flags & layout->singleton_flag) {
		if (!ruby_class_field_read(handle, walk, owner, layout->class_attached,
					   layout->attached_id))
			return;
		owner = walk->address;
		flags = word_at(walk, owner);
		detail = OWNER_IS_SINGLETON;
	}
	if (ruby_is_module(flags) &&
	    ruby_class_field_read(handle, walk, owner, layout->class_path, 0) &&
	    ruby_string_read(handle, walk->address))
		part_add(handle, PART_OWNER, detail, walk->address, walk->size);
}
