/* Walks CRuby's frames. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/ruby/context.h"
#include "bpf/runtimes/ruby/objects.h"

#define CRUBY_MAX_SCOPES 64
#define CRUBY_MAX_CLAUSES 16

/*
 * From this version, a backtrace shows a rescue or ensure clause in place of its method or block,
 * and names both those and evaluated code after the code around them.
 */
#define CRUBY_MERGES_RESCUES RUNTIME_VERSION(3, 4)

/* Loads the method entry that a scope's word is or leads to. Returns whether there is one. */
WALKER int ruby_method_load(walk_handle handle, uint64_t entry)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;

	if (!walk || !object_read(handle, entry, CRUBY_SLOT_SIZE))
		return false;
	layout = &walk->runtime.ruby;
	if (ruby_is_imemo(object_word(walk, 0), CRUBY_MEMO_VARIABLES)) {
		entry = object_word(walk, layout->variables_method);
		if (!object_read(handle, entry, CRUBY_SLOT_SIZE))
			return false;
	}
	if (!ruby_is_imemo(object_word(walk, 0), CRUBY_MEMO_METHOD))
		return false;
	walk->ruby.method = entry;
	walk->ruby.owner = object_word(walk, layout->method_owner);
	walk->ruby.definition = object_word(walk, layout->method_definition);
	return true;
}

/* A scope's address is that of its flags. Before them are its method and its outer scope. */
INLINE bool ruby_scope_read(walk_handle handle, struct runtime_walk *walk, uint64_t scope)
{
	/* A scope that a closure has captured is on the heap. */
	if (scope - walk->ruby.stack >= walk->ruby.last_frame - walk->ruby.stack)
		return object_read(handle, scope - 16, 24);
	return frame_fetch(handle, walk, FRAMES_DESCEND, scope - 16, 24);
}

/* Goes out to the method that a block is written in. walk->object holds the current scope. */
WALKER int ruby_scope_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t outer, flags;

	if (!walk)
		return CRUBY_NOT_FOUND;
	outer = object_word(walk, 8) & ~3UL;
	flags = object_word(walk, 16);
	if (!(flags & CRUBY_SCOPE_IS_LOCAL))
		return ruby_scope_read(handle, walk, outer) ? CRUBY_SEARCHING : CRUBY_NOT_FOUND;
	walk->ruby.entry = object_word(walk, 0);
	return CRUBY_FOUND;
}

/* Sets walk->ruby.entry, starting from the frame's own scope, which walk->object holds. */
WALKER int ruby_entry_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	int result = CRUBY_SEARCHING;

	if (!walk)
		return 0;
	walk->ruby.entry = 0;
	for (uint32_t i = 0; i < CRUBY_MAX_SCOPES && !result; i++)
		result = ruby_scope_step(handle);
	return 0;
}

/* Begins the key with the frame's method, if it has one. Each definition has a serial number. */
WALKER int ruby_method_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct ruby_walk *ruby;

	if (!walk)
		return false;
	ruby = &walk->ruby;
	ruby->method = 0;
	walk->key = walk->seed;
	if (!ruby_method_load(handle, ruby->entry) ||
	    !object_read(handle, ruby->definition, CRUBY_DEFINITION_SIZE))
		return false;
	ruby->function = object_word(walk, CRUBY_DEFINITION_FUNCTION);
	walk->key = key_mix(key_mix(walk->key, ruby->owner), ruby->definition);
	walk->key = key_mix(walk->key, object_word(walk, walk->runtime.ruby.definition_serial));
	return true;
}

/* The result of sending the first parts of a definition. */
enum ruby_definition {
	CRUBY_CORRUPT,
	CRUBY_WITHOUT_OWNER,
	CRUBY_WITH_OWNER,
};

/* Without the symbol table a C function has no name, but its callers still have theirs. */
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

/*
 * Moves from a rescue, ensure or eval body to the code around it. Returns false for any other body.
 */
WALKER int ruby_clause_leave(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;
	uint64_t type, parent;

	if (!walk || walk->runtime.version < CRUBY_MERGES_RESCUES)
		return false;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	type = (uint8_t)word_at(walk, ruby->body + layout->body_type);
	parent = word_at(walk, ruby->body + layout->body_local_code - CRUBY_PARENT_BEFORE_LOCAL);
	if (type < CRUBY_CODE_RESCUE || type > CRUBY_CODE_EVAL || !parent)
		return false;
	ruby->body = word_at(walk, parent + layout->code_body);
	ruby->label = word_at(walk, ruby->body + layout->body_label);
	ruby->base_label = word_at(walk, ruby->body + layout->body_base_label);
	return true;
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
	for (uint32_t i = 0; i < CRUBY_MAX_CLAUSES && ruby_clause_leave(handle); i++)
		;
	if (ruby->line_count > MAX_PLAUSIBLE_LENGTH || !ruby_string_read(handle, ruby->label) ||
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

/*
 * Continues the key that ruby_method_find() has started. Returns false if @code is no instruction
 * sequence.
 */
WALKER int ruby_code_load(walk_handle handle, uint64_t code, uint64_t kind)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_layout *layout;
	struct ruby_walk *ruby;

	if (!walk)
		return false;
	layout = &walk->runtime.ruby;
	ruby = &walk->ruby;
	if (!object_read(handle, code, CRUBY_SLOT_SIZE) ||
	    !ruby_is_imemo(object_word(walk, 0), CRUBY_MEMO_CODE))
		return false;
	ruby->body = object_word(walk, layout->code_body);
	if (!object_read(handle, ruby->body, OBJECT_SIZE))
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

INLINE struct ruby_cache_entry *ruby_cache_entry_of(struct runtime_walk *walk)
{
	uint64_t index = walk->ruby.tag;

	OPAQUE(index);
	return &walk->ruby.cache[index % CRUBY_CACHE_SIZE];
}

/* Whether @code is that of the loaded method, or a block in that, and so lives as long. */
WALKER int ruby_code_is_of_method(walk_handle handle, uint64_t code)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint32_t i = 0; walk && i < CRUBY_MAX_CLAUSES; i++) {
		const struct ruby_layout *layout = &walk->runtime.ruby;
		uint64_t body;

		if (code == walk->ruby.function)
			return true;
		body = word_at(walk, code + layout->code_body);
		if ((uint8_t)word_at(walk, body + layout->body_type) != CRUBY_CODE_BLOCK)
			break;
		code = word_at(walk, body + layout->body_local_code - CRUBY_PARENT_BEFORE_LOCAL);
	}
	return false;
}

INLINE struct ruby_cache_entry *ruby_lasting_entry_of(struct runtime_walk *walk)
{
	uint64_t index = walk->ruby.lasting_tag >> 32;

	OPAQUE(index);
	return &walk->ruby.lasting[index % CRUBY_LASTING_CACHE_SIZE];
}

/*
 * Takes the frame's function from an earlier walk, after ruby_method_find(). Compaction may put
 * other code at an address, but never moves instructions, so the frame's pc settles it.
 */
WALKER int ruby_function_recall(walk_handle handle, uint64_t code, uint64_t instruction)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct ruby_cache_entry *known;
	struct ruby_cache_entry *seen;

	if (!walk)
		return false;
	walk->ruby.lasting_tag = key_mix(walk->key, code);
	known = ruby_lasting_entry_of(walk);
	if (known->tag != walk->ruby.lasting_tag ||
	    (instruction - known->start) / 8 > known->size || !key_was_sent(walk, known->key))
		return false;
	seen = ruby_cache_entry_of(walk);
	*seen = *known;
	seen->tag = walk->ruby.tag;
	return true;
}

/* Keeps the function that has just been loaded for later walks, if its code lasts. */
WALKER int ruby_function_remember(walk_handle handle, uint64_t code)
{
	struct runtime_walk *walk = walk_of(handle);
	struct ruby_cache_entry *known;

	if (!walk || !ruby_code_is_of_method(handle, code))
		return 0;
	known = ruby_lasting_entry_of(walk);
	*known = *ruby_cache_entry_of(walk);
	known->tag = walk->ruby.lasting_tag;
	return 0;
}

/*
 * Caches the frame's function, and sends its definition if that is new. Returns false if it is
 * corrupt.
 */
INLINE bool ruby_function_load(walk_handle handle, struct runtime_walk *walk, uint64_t kind,
			       uint64_t code, uint64_t instruction)
{
	bool is_function = kind == CRUBY_FRAME_C_FUNCTION, has_method = ruby_method_find(handle);
	const struct ruby_walk *ruby = &walk->ruby;
	int result;

	if (has_method && !is_function && ruby_function_recall(handle, code, instruction))
		return true;
	if (is_function ? !has_method : !ruby_code_load(handle, code, kind))
		return false;
	if (!key_is_defined(handle)) {
		result = is_function ? ruby_function_define(handle) : ruby_code_define(handle);
		if (result == CRUBY_CORRUPT)
			return false;
		if (result == CRUBY_WITH_OWNER)
			ruby_owner_add(handle, walk, ruby->owner);
		definition_end(handle, ruby->first_line);
	}
	*ruby_cache_entry_of(walk) = (struct ruby_cache_entry){
		.tag = ruby->tag,
		.key = walk->key,
		.start = is_function ? ruby->function : ruby->instructions,
		.size = ruby->size,
	};
	if (has_method && !is_function)
		ruby_function_remember(handle, code);
	return true;
}

INLINE enum stop ruby_frame_add(walk_handle handle, struct runtime_walk *walk, uint64_t kind,
				uint64_t code, uint64_t instruction)
{
	bool is_function = kind == CRUBY_FRAME_C_FUNCTION;
	struct ruby_walk *ruby = &walk->ruby;
	const struct ruby_cache_entry *cached;
	uint64_t position;
	int stop;

	ruby_entry_find(handle);
	ruby->tag = key_mix(key_mix(walk->seed, walk->serial << 32 | kind), code);
	ruby->tag = key_mix(ruby->tag, ruby->entry);
	if (ruby_cache_entry_of(walk)->tag != ruby->tag &&
	    !ruby_function_load(handle, walk, kind, code, instruction))
		return STOP_INTERPRETER;
	cached = ruby_cache_entry_of(walk);
	/*
	 * The frame's pc points past the instruction. JIT code leaves it stale until it makes a
	 * call.
	 */
	position = (instruction - cached->start) / 8;
	stop = frame_add(handle, cached->key,
			 is_function || position > cached->size ? POSITION_UNKNOWN :
								  position - (position > 0));
	if (!stop && is_function)
		last_frame(walk)->anchor = ruby_cache_entry_of(walk)->start;
	return stop;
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
	if (!frame_fetch(handle, walk, FRAMES_ASCEND, ruby->frame, CRUBY_SLOT_SIZE))
		return STOP_INTERPRETER;
	instruction = object_word(walk, layout->frame_instruction);
	code = object_word(walk, layout->frame_code);
	if (!ruby_scope_read(handle, walk, object_word(walk, layout->frame_scope)))
		return STOP_INTERPRETER;
	flags = object_word(walk, 16);
	kind = flags & CRUBY_FRAME_KIND;

	/* A top frame without an instruction stands for an extension that is being loaded. */
	if (kind != CRUBY_FRAME_C_BLOCK && kind != CRUBY_FRAME_DUMMY &&
	    (kind != CRUBY_FRAME_TOP || instruction)) {
		if (!ruby->is_frame_reported)
			stop = ruby_frame_add(handle, walk, kind, code, instruction);
		ruby->is_frame_reported =
			kind == CRUBY_FRAME_RESCUE && walk->runtime.version >= CRUBY_MERGES_RESCUES;
		if (!stop && flags & CRUBY_FRAME_FINISH)
			run_end(walk, 0);
	}
	ruby->frame += layout->frame_size;
	return stop ? stop : ruby->frame < ruby->last_frame ? STOP_NONE : STOP_WHOLE;
}

DEFINE_REPETITION(ruby_steps, ruby_step)

DEFINE_SIDE_WALK(ruby)
