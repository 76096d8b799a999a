/* Walks CRuby's frames. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/ruby_objects.h"

/* How far from the thread pointer the variable for the running context is looked for. */
#define CRUBY_STORAGE_SIZE 8192
#define CRUBY_STORAGE_STEP 128

/* The main thread's stack may be somewhat larger than Ruby allows itself. */
#define CRUBY_STACK_SLACK (64UL << 10)

#define CRUBY_MAX_STACK_WORDS (1UL << 28)
#define CRUBY_MAX_SCOPES 64

/*
 * A context, which is a fiber's state, is the running one if its thread points back at it. That is
 * true of the thread too, but it has a pointer where a context has its stack's size.
 */
INLINE bool ruby_is_running_context(struct runtime_walk *walk, uint64_t context)
{
	const struct ruby_layout *layout = &walk->runtime.ruby;
	uint64_t thread;

	if (context % 8 || context < TARGET_PAGE_SIZE || context >> 56)
		return false;
	thread = word_at(walk, context + layout->context_thread);
	return thread >= TARGET_PAGE_SIZE &&
	       word_at(walk, thread + layout->thread_context) == context &&
	       word_at(walk, context + layout->context_stack_size) < CRUBY_MAX_STACK_WORDS &&
	       word_at(walk, context + layout->context_frame) -
			       word_at(walk, context + layout->context_stack) - 1 <
		       8 * word_at(walk, context + layout->context_stack_size);
}

WALKER int ruby_storage_search(walk_handle handle, uint64_t start)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || !object_read(handle, start, CRUBY_STORAGE_STEP))
		return false;
	for (uint64_t offset = 0; offset < CRUBY_STORAGE_STEP; offset += 8) {
		walk->ruby.slot = start + offset;
		if (ruby_is_running_context(walk, object_word(walk, offset)))
			return true;
	}
	return false;
}

/*
 * Since 3.3 no symbol says where the thread-local variable is. That of a library that was there
 * from the start is at one distance from every thread's pointer: below it on x86-64, and above it
 * on arm64.
 */
INLINE uint64_t ruby_context_find(walk_handle handle, struct runtime_walk *walk)
{
	struct finding *finding = finding_of(walk, walk->seed);
	uint64_t pointer = walk->thread_pointer;

	for (uint64_t done = 0; done < CRUBY_STORAGE_SIZE && finding->key != walk->seed;
	     done += CRUBY_STORAGE_STEP)
		if (ruby_storage_search(handle, ARCH_HAS_LINK_REGISTER ?
							pointer + done :
							pointer - done - CRUBY_STORAGE_STEP))
			*finding = (struct finding){ walk->seed, walk->ruby.slot - pointer };
	return finding->key == walk->seed ? word_at(walk, pointer + finding->value) : 0;
}

/* Takes the method entry that a scope's word is or leads to. Returns whether there is one. */
WALKER int ruby_method_take(walk_handle handle, uint64_t entry)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;

	if (!walk || !object_read(handle, entry, CRUBY_SLOT_SIZE))
		return false;
	layout = &walk->runtime.ruby;
	if (ruby_is_memo(object_word(walk, 0), CRUBY_MEMO_VARIABLES)) {
		entry = object_word(walk, layout->variables_method);
		if (!object_read(handle, entry, CRUBY_SLOT_SIZE))
			return false;
	}
	if (!ruby_is_memo(object_word(walk, 0), CRUBY_MEMO_METHOD))
		return false;
	walk->ruby.method = entry;
	walk->ruby.owner = object_word(walk, layout->method_owner);
	walk->ruby.definition = object_word(walk, layout->method_definition);
	return true;
}

/* A scope's address is that of its flags. Before them are its method and its outer scope. */
INLINE bool ruby_scope_read(walk_handle handle, uint64_t scope)
{
	return object_read(handle, scope - 16, 24);
}

/* Goes out to the method that a block is written in. The object is the scope that was read last. */
WALKER int ruby_scope_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t outer, flags;

	if (!walk)
		return CRUBY_NOT_FOUND;
	outer = object_word(walk, 8) & ~3UL;
	flags = object_word(walk, 16);
	if (!(flags & CRUBY_SCOPE_IS_LOCAL))
		return ruby_scope_read(handle, outer) ? CRUBY_SEARCHING : CRUBY_NOT_FOUND;
	return ruby_method_take(handle, object_word(walk, 0)) ? CRUBY_FOUND : CRUBY_NOT_FOUND;
}

/* Begins the key with the frame's method, if it has one. Each definition has a serial number. */
WALKER int ruby_method_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	int result = CRUBY_SEARCHING;
	struct ruby_walk *ruby;

	if (!walk)
		return false;
	ruby = &walk->ruby;
	ruby->method = 0;
	walk->key = walk->seed;
	for (uint32_t i = 0; i < CRUBY_MAX_SCOPES && !result; i++)
		result = ruby_scope_step(handle);
	if (result != CRUBY_FOUND || !object_read(handle, ruby->definition, CRUBY_DEFINITION_SIZE))
		return false;
	ruby->function = object_word(walk, CRUBY_DEFINITION_FUNCTION);
	walk->key = key_mix(key_mix(walk->key, ruby->owner), ruby->definition);
	walk->key = key_mix(walk->key, object_word(walk, walk->runtime.ruby.definition_serial));
	return true;
}

/* What a definition's first parts come to. */
enum ruby_definition {
	CRUBY_CORRUPT,
	CRUBY_WITHOUT_OWNER,
	CRUBY_WITH_OWNER,
};

/* Without the symbol table it has no name, but its callers still have theirs. */
WALKER int ruby_function_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return CRUBY_CORRUPT;
	walk->ruby.first_line = 0;
	if (ruby_id_read(handle, walk,
			 word_at(walk, walk->ruby.definition + walk->runtime.ruby.definition_id)))
		part_add(handle, PART_NAME, 1, walk->address, walk->size);
	return CRUBY_WITH_OWNER;
}

INLINE uint64_t ruby_line_index_size(uint64_t words)
{
	if (words < CRUBY_INDEX_HEAD_WORDS)
		return (words + 8) / 9 * 8;
	return CRUBY_INDEX_HEAD_SIZE +
	       (words - CRUBY_INDEX_HEAD_WORDS + CRUBY_INDEX_BLOCK_WORDS - 1) /
		       CRUBY_INDEX_BLOCK_WORDS * CRUBY_INDEX_BLOCK_SIZE;
}

WALKER int ruby_code_define(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	const struct ruby_walk *ruby;

	if (!walk)
		return CRUBY_CORRUPT;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	if (ruby->line_count > MAX_BELIEVED_LENGTH || !ruby_string_read(handle, ruby->label) ||
	    !part_add(handle, PART_NAME, 1, walk->address, walk->size) ||
	    !ruby_path_read(handle, walk, ruby->path) ||
	    !part_add(handle, PART_FILE, 1, walk->address, walk->size))
		return CRUBY_CORRUPT;
	part_add(handle, PART_LINES, 0, ruby->lines, ruby->line_count * CRUBY_LINE_ENTRY_SIZE);
	if (ruby->line_index)
		part_add(handle, PART_LINE_INDEX, ruby->size, ruby->line_index,
			 ruby_line_index_size(ruby->size));
	if (ruby->method &&
	    (uint8_t)word_at(walk, word_at(walk, ruby->local_code + layout->code_body) +
					   layout->body_type) == CRUBY_CODE_METHOD &&
	    ruby_string_read(handle, ruby->base_label) &&
	    part_add(handle, PART_BASE_NAME, 1, walk->address, walk->size))
		return CRUBY_WITH_OWNER;
	return CRUBY_WITHOUT_OWNER;
}

/* Code that is not a method's own has no serial number, and may have an older one's addresses. */
WALKER int ruby_contents_mix(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct ruby_walk *ruby;
	uint64_t key;

	if (!walk)
		return false;
	ruby = &walk->ruby;
	if (ruby->path != ruby->last_path) {
		key = walk->key;
		walk->key = walk->seed;
		if (!ruby_path_read(handle, walk, ruby->path) ||
		    !text_mix(handle, walk->address, walk->size))
			return false;
		ruby->last_path = ruby->path;
		ruby->last_path_key = walk->key;
		walk->key = key;
	}
	walk->key = key_mix(walk->key, ruby->last_path_key);
	return ruby_string_read(handle, ruby->label) && text_mix(handle, walk->address, walk->size);
}

/* Goes on with the key that ruby_method_find() has begun. Returns false if @code is none. */
WALKER int ruby_code_take(walk_handle handle, uint64_t code, uint64_t kind)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;

	if (!walk)
		return false;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	if (!object_read(handle, code, CRUBY_SLOT_SIZE) ||
	    !ruby_is_memo(object_word(walk, 0), CRUBY_MEMO_CODE) ||
	    !object_read(handle, object_word(walk, layout->code_body), OBJECT_SIZE))
		return false;
	ruby->path = object_word(walk, layout->body_path);
	ruby->instructions = object_word(walk, layout->body_instructions);
	ruby->size = object_half(walk, layout->body_size);
	ruby->label = object_word(walk, layout->body_label);
	ruby->base_label = object_word(walk, layout->body_base_label);
	ruby->local_code = object_word(walk, layout->body_local_code);
	ruby->lines = object_word(walk, layout->body_lines);
	ruby->line_count = object_half(walk, layout->body_line_count);
	ruby->line_index = object_word(walk, layout->body_line_index);
	ruby->first_line =
		object_half(walk, layout->body_first_line) >> (layout->first_line_shift & 1);

	walk->key = key_mix(key_mix(key_mix(walk->key, code), ruby->instructions), ruby->lines);
	walk->key = key_mix(walk->key, ruby->size << 32 | ruby->first_line);
	return (kind == CRUBY_FRAME_METHOD && ruby->method) || ruby_contents_mix(handle);
}

INLINE enum stop ruby_frame_add(walk_handle handle, struct runtime_walk *walk, uint64_t kind,
				uint64_t code, uint64_t instruction)
{
	bool is_function = kind == CRUBY_FRAME_C_FUNCTION, has_method = ruby_method_find(handle);
	const struct ruby_walk *ruby = &walk->ruby;
	uint64_t position;
	int result;

	if (is_function ? !has_method : !ruby_code_take(handle, code, kind))
		return STOP_INTERPRETER;
	if (!key_is_defined(handle)) {
		result = is_function ? ruby_function_define(handle) : ruby_code_define(handle);
		if (result == CRUBY_CORRUPT)
			return STOP_INTERPRETER;
		if (result == CRUBY_WITH_OWNER)
			ruby_owner_add(handle, walk, ruby->owner);
		definition_end(handle, ruby->first_line);
	}
	/* It points past the instruction. Compiled code leaves anything there until it calls. */
	position = (instruction - ruby->instructions) / 8;
	result = frame_add(handle, walk->key,
			   is_function || position > ruby->size ? POSITION_UNKNOWN :
								  position - (position > 0));
	if (!result && is_function)
		last_frame(walk)->anchor = ruby->function;
	return result;
}

/* Returns an enum stop. */
WALKER int ruby_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t instruction, code, flags, kind;
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;
	int stop = STOP_NONE;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	if (!object_read(handle, ruby->frame, CRUBY_SLOT_SIZE))
		return STOP_INTERPRETER;
	instruction = object_word(walk, layout->frame_instruction);
	code = object_word(walk, layout->frame_code);
	if (!ruby_scope_read(handle, object_word(walk, layout->frame_scope)))
		return STOP_INTERPRETER;
	flags = object_word(walk, 16);
	kind = flags & CRUBY_FRAME_KIND;

	/* A top frame without an instruction stands for an extension that is being loaded. */
	if (kind != CRUBY_FRAME_C_BLOCK && kind != CRUBY_FRAME_DUMMY &&
	    (kind != CRUBY_FRAME_TOP || instruction)) {
		stop = ruby_frame_add(handle, walk, kind, code, instruction);
		if (!stop && flags & CRUBY_FRAME_FINISH)
			run_end(walk, 0);
	}
	ruby->frame += layout->frame_size;
	return stop ? stop : ruby->frame < ruby->last_frame ? STOP_NONE : STOP_WHOLE;
}

DEFINE_REPETITION(ruby_steps, ruby_step)

/*
 * While one thread collects, others may be running without the global lock. Such a thread has a
 * pointer into its own native stack, which a patch release has moved by a word.
 */
WALKER int ruby_is_collecting(walk_handle handle, uint64_t thread)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	uint64_t flags;

	if (!walk || !walk->runtime.ruby.vm_heap)
		return false;
	layout = &walk->runtime.ruby;
	flags = word_at(walk, word_at(walk, walk->ruby.vm + layout->vm_heap) + layout->heap_flags);
	if (!(flags >> (layout->collecting_bit & 63) & 1) ||
	    !object_read(handle, thread + layout->thread_unlocked - 8, 24))
		return false;
	for (uint64_t offset = 0; offset < 24; offset += 8)
		if (object_word(walk, offset) - walk->stack_pointer <
		    walk->end.stack_start - walk->stack_pointer)
			return false;
	return true;
}

/* Returns an enum stop. */
WALKER int ruby_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t context, thread, stack, end, native;
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	context = ruby_context_find(handle, walk);
	if (!object_read(handle, context, OBJECT_SIZE))
		return STOP_WHOLE;
	thread = object_word(walk, layout->context_thread);
	stack = object_word(walk, layout->context_stack);
	end = stack + 8 * object_word(walk, layout->context_stack_size);
	native = object_word(walk, layout->context_native_start);
	ruby->frame = object_word(walk, layout->context_frame);
	ruby->last_frame = end - layout->frame_size; /* a dummy */
	ruby->vm = word_at(walk, thread + layout->thread_vm);
	ruby->last_path = 0;

	/* In a switch between fibers, the context changes before the native stack does. */
	if (native - walk->stack_pointer >
	    object_word(walk, layout->context_native_size) + CRUBY_STACK_SLACK)
		return STOP_WHOLE;
	walk->end.stack_start = native;
	if (!stack || !ruby->frame || ruby->frame == ruby->last_frame || ruby->frame == end)
		return STOP_WHOLE;
	if (ruby->frame < stack || ruby->frame > end || (end - ruby->frame) % layout->frame_size)
		return STOP_INTERPRETER;
	if (ruby_is_collecting(handle, thread))
		frame_add(handle, KEY_GARBAGE_COLLECTION, POSITION_UNKNOWN);
	return STOP_NONE;
}
