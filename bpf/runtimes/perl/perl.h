/*
 * Walks Perl's contexts, as caller() does. Include bpf/runtimes/walkers.h instead.
 *
 * A context has the sub that was called, and the place of the call. So each frame takes its name
 * from one context, and its file and line from the context above.
 */
#pragma once

#include "bpf/runtimes/perl/functions.h"
#include "bpf/runtimes/perl/lines.h"

/* How many blocks and loops one step passes over. */
#define PERL5_CONTEXTS_PER_STEP 8

/* Before this version, C calls the interpreter for a string only once that is compiled. */
#define PERL5_COMPILES_IN_CALL RUNTIME_VERSION(5, 38)

INLINE uint64_t perl_context_address(const struct runtime_walk *walk, int64_t index)
{
	return walk->perl.contexts + index * walk->runtime.perl.context_size;
}

INLINE bool perl_type_is_call(uint64_t type)
{
	uint64_t kind = type & PERL5_CONTEXT_TYPE_MASK;

	return kind == PERL5_CONTEXT_SUB || kind == PERL5_CONTEXT_FORMAT ||
	       (kind == PERL5_CONTEXT_EVAL && !(type & PERL5_EVAL_IS_TRY));
}

/* The label of a block that C runs by a call of the interpreter, and caller() hides; or 0. */
INLINE uint64_t perl_block_label(uint64_t type)
{
	switch (type & PERL5_CONTEXT_TYPE_MASK) {
	case PERL5_CONTEXT_SORT:
		return PERL5_LABEL_SORT;
	case PERL5_CONTEXT_DEFER:
		return PERL5_LABEL_DEFER;
	case PERL5_CONTEXT_SUB:
		return type & PERL5_SUB_IS_FAKE ? PERL5_LABEL_REGEX : 0;
	default:
		return 0;
	}
}

/* Takes the next context off the stack. Returns 1 if it makes a frame, and -1 on a fault. */
WALKER int perl_context_take(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct perl_layout *layout;
	uint64_t type;
	bool is_eval;

	if (!walk)
		return -1;
	layout = &walk->runtime.perl;
	if (!object_fetch(walk, perl_context_address(walk, walk->perl.index--),
			  layout->context_size))
		return -1;
	type = walk->perl.context.type = walk->object[0];
	is_eval = (type & PERL5_CONTEXT_TYPE_MASK) == PERL5_CONTEXT_EVAL;
	walk->perl.context.cop = object_word(walk, layout->context_cop);
	walk->perl.context.return_op = object_word(walk, layout->context_return);
	walk->perl.context.lower_call = (int32_t)object_half(walk, layout->context_lower_call);
	walk->perl.context.sub =
		object_word(walk, is_eval ? layout->context_eval_sub : layout->context_sub);
	return perl_type_is_call(type) || perl_block_label(type);
}

/*
 * Adds a frame at the walk's statement, for @label or else for the sub that has been read. Returns
 * an enum stop. The cop of the compiler is one for all files, so only a statement's is cached.
 */
WALKER int perl_frame_add(walk_handle handle, uint64_t label)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t tag, index, file, tree, line;
	struct perl_site *site;
	struct perl_walk *perl;
	bool is_statement;

	if (!walk || !object_read(handle, walk->perl.cop, PERL5_COP_HEAD_SIZE))
		return STOP_INTERPRETER;
	perl = &walk->perl;
	file = walk->object_words[PERL5_COP_FILE / 8];
	line = walk->object_halves[PERL5_COP_LINE / 4];
	is_statement = perl_op_type(walk) == walk->runtime.perl.op_nextstate ||
		       perl_op_type(walk) == walk->runtime.perl.op_dbstate;
	if (!is_statement && perl_op_type(walk))
		return STOP_INTERPRETER;
	tree = perl_op_sibling(walk);
	tag = key_mix(key_mix(walk->seed, perl->cop), perl->op + perl->is_op_running);
	tag = key_mix(key_mix(tag, file), line << 32 | walk->object_halves[PERL5_COP_SEQUENCE / 4]);
	tag = key_mix(tag, label ?: key_mix(key_mix(tag, perl->sub_name), perl->sub_scope));
	index = tag >> 40;
	OPAQUE(index);
	site = &perl->sites[index % PERL5_SITE_CACHE_SIZE];
	if (site->tag != tag || !key_was_sent(walk, site->key)) {
		site->tag = 0;
		site->line = perl_line_find(handle, perl, tree, line);
		perl->name = perl->package = perl->file = (struct perl_text){};
		if ((!label && !perl_names_find(handle)) || !perl_file_find(handle, file) ||
		    !perl_function_define(handle, label))
			return STOP_INTERPRETER;
		site->key = walk->key;
		site->tag = is_statement && perl->ops_left >= 0 ? tag : 0;
	}
	return frame_add(handle, site->key,
			 site->line <= POSITION_MASK ? POSITION_IS_LINE | site->line :
						       POSITION_UNKNOWN);
}

/*
 * For the innermost sub, which has been read. Until its first statement has begun, the current
 * statement is still its caller's. In a direct recursion that statement is the sub's own too.
 */
WALKER int perl_entry_mend(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct perl_layout *layout;
	struct perl_walk *perl;
	uint64_t lower;

	if (!walk)
		return 0;
	layout = &walk->runtime.perl;
	perl = &walk->perl;
	if (perl->context.lower_call >= 0) {
		lower = perl_context_address(walk, perl->context.lower_call);
		if ((word_at(walk, lower) & PERL5_CONTEXT_TYPE_MASK) == PERL5_CONTEXT_SUB &&
		    word_at(walk, word_at(walk, word_at(walk, lower + layout->context_sub)) +
					  PERL5_CV_START) == perl->sub_start)
			return 0;
	}
	if (object_read(handle, perl->sub_start, PERL5_OP_FIRST_CHILD) &&
	    (perl_op_type(walk) == layout->op_nextstate ||
	     perl_op_type(walk) == layout->op_dbstate))
		perl->cop = perl->sub_start;
	return 0;
}

/* A context that is half made still has the place of an earlier call. One half gone has its own. */
INLINE bool perl_is_returning(walk_handle handle, struct runtime_walk *walk)
{
	const struct perl_layout *layout = &walk->runtime.perl;
	uint32_t type;

	if (!walk->perl.is_first_stack)
		return true;
	if (!walk->perl.is_op_running || !object_read(handle, walk->perl.op, PERL5_OP_FIRST_CHILD))
		return false;
	type = perl_op_type(walk);
	return type == layout->op_return || type == layout->op_leavesub ||
	       type == layout->op_leavesublv || type == layout->op_leaveeval;
}

/* For an eval that C has made. One that is not of a string only catches the die of a callback. */
INLINE bool perl_eval_has_call(walk_handle handle, struct runtime_walk *walk)
{
	if (!(walk->perl.context.type & PERL5_EVAL_IS_STRING))
		return false;
	return walk->runtime.version >= PERL5_COMPILES_IN_CALL ||
	       (perl_sub_read(handle, walk->perl.context.sub) && walk->size);
}

/*
 * Whether C has called the interpreter for the context that was taken, which is a call's. The last
 * call in a block that C runs returns into C too, but is part of the block's run.
 */
WALKER int perl_call_ends_run(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct perl_context *context;
	uint64_t lower;

	if (!walk || walk->perl.context.return_op)
		return false;
	context = &walk->perl.context;
	if ((context->type & PERL5_CONTEXT_TYPE_MASK) == PERL5_CONTEXT_EVAL &&
	    !perl_eval_has_call(handle, walk))
		return false;
	if (walk->perl.index < 0)
		return true;
	lower = (uint8_t)word_at(walk, perl_context_address(walk, walk->perl.index));
	return !perl_block_label(lower) &&
	       (lower & (PERL5_CONTEXT_TYPE_MASK | PERL5_SUB_IS_IN_PATTERN)) !=
		       (PERL5_CONTEXT_SUB | PERL5_SUB_IS_IN_PATTERN);
}

/* The next frame is where the context that was taken was entered. */
INLINE void perl_context_leave(struct perl_walk *perl, bool is_call)
{
	perl->cop = perl->context.cop;
	perl->op = is_call ? perl->context.return_op : 0;
	perl->is_op_running = false;
}

/* Adds the frame of the context that was taken. Returns an enum stop. */
INLINE int perl_context_add(walk_handle handle, struct runtime_walk *walk)
{
	struct perl_walk *perl = &walk->perl;
	uint64_t label = perl_block_label(perl->context.type);
	bool is_block = label != 0;
	int stop;

	if ((perl->context.type & PERL5_CONTEXT_TYPE_MASK) == PERL5_CONTEXT_EVAL)
		label = PERL5_LABEL_EVAL;
	if (!is_block && (perl->index >= perl->top_call || (!label && !perl->context.sub))) {
		if (perl_is_returning(handle, walk))
			perl_context_leave(perl, true);
		return STOP_NONE;
	}
	if (!label) {
		if (!perl_sub_read(handle, perl->context.sub))
			return STOP_INTERPRETER;
		if (!walk->depth && perl->cop == perl->context.cop)
			perl_entry_mend(handle);
		label = perl->sub_name ? 0 : PERL5_LABEL_UNKNOWN;
	}
	stop = perl_frame_add(handle, label);
	if (stop)
		return stop;
	if (is_block || perl_call_ends_run(handle)) {
		run_end(walk, 0);
		perl->depth_of_runs = walk->depth;
	}
	perl_context_leave(perl, !is_block);
	return STOP_NONE;
}

/*
 * The main program is a block at the bottom of the last stack. Without it, as in a thread or a
 * BEGIN block, the frames end with the first sub that C has called. Returns an enum stop.
 */
INLINE int perl_main_add(walk_handle handle, struct runtime_walk *walk)
{
	int stop;

	if ((walk->perl.context.type & PERL5_CONTEXT_TYPE_MASK) != PERL5_CONTEXT_BLOCK) {
		walk->end.depth = walk->perl.depth_of_runs;
		return STOP_WHOLE;
	}
	stop = perl_frame_add(handle, PERL5_LABEL_MAIN);
	if (!stop)
		run_end(walk, 0);
	return stop ?: STOP_WHOLE;
}

/* Returns an enum stop. */
WALKER int perl_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct perl_walk *perl;
	int taken = 0;

	if (!walk)
		return STOP_BUSY;
	perl = &walk->perl;
	for (uint32_t i = 0; i < PERL5_CONTEXTS_PER_STEP && !taken && perl->index >= 0; i++)
		taken = perl_context_take(handle);
	if (taken)
		return taken < 0 ? STOP_INTERPRETER : perl_context_add(handle, walk);
	if (perl->index >= 0)
		return STOP_NONE;
	if (!perl->previous_stack)
		return perl_main_add(handle, walk);
	perl->is_first_stack = perl->context.type = 0;
	if (chain_has_cycle(walk, perl->previous_stack) ||
	    !perl_stack_enter(handle, perl->previous_stack))
		return STOP_INTERPRETER;
	return STOP_NONE;
}

DEFINE_REPETITION(perl_steps, perl_step)

/* Returns an enum stop. */
WALKER int perl_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct perl_walk *perl;

	if (!walk)
		return STOP_BUSY;
	perl = &walk->perl;
	perl->is_first_stack = perl->is_op_running = true;
	perl->depth_of_runs = perl->context.type = 0;
	perl->ops_left = PERL5_OPS_PER_WALK;
	if (walk->runtime.perl.is_threaded)
		return perl_threaded_enter(handle, walk) ? STOP_NONE : STOP_WHOLE;
	return perl_unthreaded_enter(handle, walk) ? STOP_NONE : STOP_WHOLE;
}

DEFINE_SIDE_WALK(perl)
