/* Walks CPython's frames. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/frame_buffer.h"
#include "bpf/runtimes/python/thread.h"

/* From 3.14, the low bits of a frame's reference to its code are tags. */
#define PYTHON_REFERENCE_TAGS 7UL

#define PYTHON_NO_HASH UINT64_MAX

/* How many interpreters that have called each other are walked. */
#define PYTHON_MAX_NESTING 4

/* Sets walk->address and walk->size to a string's text. Returns the size of a character, or 0. */
WALKER int python_string_read(walk_handle handle, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct python_layout *layout;
	uint64_t state, width, length;

	if (!walk || !object_read(handle, string, OBJECT_SIZE))
		return 0;
	layout = &walk->runtime.python;
	state = object_half(walk, layout->string_state) >> (layout->string_kind_shift & 31);
	length = object_word(walk, layout->string_length);
	width = state & 7;
	if (length > MAX_PLAUSIBLE_LENGTH || width > 4 || width == 3)
		return 0;
	walk->size = length * width;
	if (state & 8)
		walk->address = string + (state & 16 ? layout->string_ascii_data :
						       layout->string_compact_data);
	else
		walk->address = object_word(walk, layout->string_compact_data);
	return (int)width;
}

WALKER int python_string_mix(walk_handle handle, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t start, size;

	if (!walk || !python_string_read(handle, string))
		return false;
	start = walk->address - string;
	size = walk->size;
	walk->key = key_mix(walk->key, size);
	if (start > OBJECT_SIZE || start + size > OBJECT_SIZE)
		return text_mix(handle, walk->address, size);
	object_mix(handle, start, start + size);
	return true;
}

/* A name is interned, so its string has the hash of its text. That follows the length. */
INLINE bool python_string_identify(walk_handle handle, struct runtime_walk *walk, uint64_t string)
{
	uint64_t hash = word_at(walk, string + walk->runtime.python.string_length + 8);

	if (!hash || hash == PYTHON_NO_HASH)
		return python_string_mix(handle, string);
	walk->key = key_mix(walk->key, hash);
	return true;
}

WALKER int python_string_add(walk_handle handle, uint64_t part, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);
	int width = python_string_read(handle, string);

	return walk && width && part_add(handle, part, width, walk->address, walk->size);
}

/* Where code objects have no serial number, a new one may have all the addresses of an old one. */
WALKER int python_contents_mix(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct python_walk *python;
	uint64_t key, start, size;

	if (!walk)
		return false;
	python = &walk->python;
	if (python->file != python->last_file) {
		key = walk->key;
		walk->key = walk->seed;
		if (!python_string_identify(handle, walk, python->file))
			return false;
		python->last_file = python->file;
		python->last_file_key = walk->key;
		walk->key = key;
	}
	walk->key = key_mix(walk->key, python->last_file_key);
	if (object_read(handle, python->lines, OBJECT_SIZE)) {
		start = walk->runtime.python.bytes_data;
		size = object_word(walk, walk->runtime.python.object_size);
		walk->key = key_mix(walk->key, size);
		object_mix(handle, start, size < OBJECT_SIZE - start ? start + size : OBJECT_SIZE);
	}
	return python_string_identify(handle, walk, python->name);
}

/* The lines of a frozen module may be on a page of the file that was never touched. */
WALKER int python_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct python_layout *layout;
	uint64_t size;

	if (!walk || !python_string_add(handle, PART_NAME, walk->python.name) ||
	    !python_string_add(handle, PART_FILE, walk->python.file))
		return false;
	layout = &walk->runtime.python;
	size = word_at(walk, walk->python.lines + layout->object_size);
	if (size > MAX_PLAUSIBLE_LENGTH)
		return false;
	if (walk->is_definition_whole || size)
		part_add(handle, PART_LINES, 0, walk->python.lines + layout->bytes_data, size);
	definition_end(handle, walk->python.first_line);
	return true;
}

/*
 * A program may have its own copy of the code type, so the type is recognised by its name. The name
 * is read only if its address is unknown: a forked child has no page of a file until it touches it.
 */
INLINE bool python_is_code_type(struct runtime_walk *walk, uint64_t type)
{
	const uint64_t code_and_terminator = 0x0065646f63;
	uint64_t address, name = 0;

	if (type && type == walk->python.code_type)
		return true;
	address = word_at(walk, type + walk->runtime.python.type_name);
	if (walk->runtime.mark ? address != walk->end.base + walk->runtime.mark :
				 !target_read(&name, 5, address) || name != code_and_terminator)
		return false;
	walk->python.code_type = type;
	return true;
}

/* Reads a code object and starts walk->key. Returns false if @code is no code object. */
WALKER int python_code_read(walk_handle handle, uint64_t code)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct python_layout *layout;
	struct python_walk *python;

	if (!walk || !object_read(handle, code, OBJECT_SIZE))
		return false;
	layout = &walk->runtime.python;
	python = &walk->python;
	if (!python_is_code_type(walk, object_word(walk, layout->object_type)))
		return false;
	python->code = code;
	python->name = object_word(walk, layout->code_name);
	python->file = object_word(walk, layout->code_file);
	python->lines = object_word(walk, layout->code_lines);
	python->first_line = object_half(walk, layout->code_first_line);
	python->version = layout->code_version ? object_half(walk, layout->code_version) : 0;
	python->code_size = 2 * object_word(walk, layout->object_size);
	python->first_traceable = 2UL * object_half(walk, layout->code_first_traceable);
	python->bytecodes = object_word(walk, layout->code_bytecodes);

	walk->key = key_mix(key_mix(walk->seed, code), python->version << 32 | python->first_line);
	walk->key = key_mix(key_mix(key_mix(walk->key, python->name), python->file), python->lines);
	return true;
}

/*
 * Loads the code object @code, sets walk->key to its key, and sends its definition if that is new.
 */
INLINE bool python_code_load(walk_handle handle, const struct runtime_walk *walk, uint64_t code)
{
	return python_code_read(handle, code) &&
	       (walk->python.version || python_contents_mix(handle)) &&
	       (key_is_defined(handle) || python_define(handle));
}

/* Like a traceback, it leaves out a frame that has not reached its first line. */
WALKER int python_frame_add(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct python_layout *layout;
	const struct python_walk *python;
	uint64_t instruction, position;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.python;
	python = &walk->python;
	instruction = python->instruction;
	if (layout->frames == PYTHON_FRAME_OBJECTS)
		return frame_add(handle, walk->key,
				 (int32_t)instruction < 0 ?
					 0 :
					 (uint32_t)instruction * layout->frame_instruction_unit);
	position =
		instruction - (python->bytecode_index ?
				       word_at(walk, python->bytecodes + layout->bytecodes_entries +
							     8 * python->bytecode_index) :
				       python->code + layout->code_bytecode);
	if (position + 2 < python->first_traceable + 2)
		return STOP_NONE;
	return frame_add(handle, walk->key,
			 position < python->code_size ? position : POSITION_UNKNOWN);
}

INLINE void python_c_frame_enter(struct runtime_walk *walk, uint64_t c_frame)
{
	const struct python_layout *layout = &walk->runtime.python;
	struct python_walk *python = &walk->python;

	python->c_frame = c_frame;
	python->outer_c_frame = c_frame ? word_at(walk, c_frame + layout->c_frame_previous) : 0;
	python->outer_frame = python->outer_c_frame ?
				      word_at(walk, python->outer_c_frame + layout->c_frame_frame) :
				      0;
}

/* From 3.11, most frames are on a stack of the thread's. An entry frame is on the native stack. */
INLINE bool python_frame_read(walk_handle handle, struct runtime_walk *walk, uint64_t frame)
{
	if (walk->runtime.python.frames == PYTHON_FRAME_OBJECTS || python_is_on_stack(walk, frame))
		return object_read(handle, frame, PYTHON_FRAME_SIZE);
	return frame_fetch(handle, walk, FRAMES_DESCEND, frame, PYTHON_FRAME_SIZE);
}

/* Returns an enum stop. */
WALKER int python_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t frame, code;
	const struct python_layout *layout;
	struct python_walk *python;
	int stop;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.python;
	python = &walk->python;
	frame = python->frame;
	if (chain_has_cycle(walk, frame) || !python_frame_read(handle, walk, frame))
		return STOP_INTERPRETER;
	python->frame = python_frame_caller(walk);
	if (python_is_entry_frame(walk)) {
		if (!python->is_anchored && walk->stack_size && !python_is_on_stack(walk, frame)) {
			walk->end.depth = 0; /* the frames so far are another thread's */
			return STOP_INTERPRETER;
		}
		python->is_anchored = true;
		python->anchor = frame;
		run_end(walk, frame);
		return python->frame ? STOP_NONE : STOP_WHOLE;
	}

	code = object_word(walk, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
	python->instruction = layout->frames == PYTHON_FRAME_OBJECTS ?
				      object_half(walk, layout->frame_instruction) :
				      object_word(walk, layout->frame_instruction);
	python->bytecode_index =
		layout->frame_bytecode_index ? object_half(walk, layout->frame_bytecode_index) : 0;
	if (!code || (code != python->code && !python_code_load(handle, walk, code)))
		return STOP_INTERPRETER;
	stop = python_frame_add(handle);
	if (stop)
		return stop;

	if (layout->frames == PYTHON_FRAME_OBJECTS) {
		run_end(walk, 0);
	} else if (layout->frames == PYTHON_C_FRAMES && python->frame == python->outer_frame) {
		run_end(walk, python->c_frame);
		python->anchor = python->c_frame;
		python_c_frame_enter(walk, python->outer_c_frame);
	}
	return python->frame ? STOP_NONE : STOP_WHOLE;
}

DEFINE_REPETITION(python_chain_walk, python_step)

/* Prepares for the frames of the state that has just been found. */
WALKER int python_chain_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct python_walk *python;

	if (!walk)
		return 0;
	python = &walk->python;
	python->anchor = python->c_frame;
	if (walk->runtime.python.frames == PYTHON_C_FRAMES) {
		python_c_frame_enter(walk, python->c_frame);
		/* A call that is beginning or returning has no frame of its own. */
		if (python->frame == python->outer_frame)
			python_c_frame_enter(walk, python->outer_c_frame);
	}
	return 0;
}

/* Returns an enum stop. */
INLINE int python_steps(walk_handle handle)
{
	for (uint32_t i = 0; i < PYTHON_MAX_NESTING; i++) {
		int stop;

		python_chain_begin(handle);
		stop = python_chain_walk(handle);
		if (stop != STOP_WHOLE || !python_outer_thread_find(handle))
			return stop;
	}
	return STOP_TOO_DEEP;
}

/* Returns an enum stop. */
WALKER int python_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct python_walk *python;

	if (!walk || !python_thread_find(handle, walk))
		return STOP_WHOLE;
	python = &walk->python;
	python->code = python->last_file = python->code_type = python->is_anchored = 0;
	frame_buffers_clear(walk);
	return STOP_NONE;
}

DEFINE_SIDE_WALK(python)
