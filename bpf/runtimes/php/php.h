/* Walks PHP's frames. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/php/fibers.h"
#include "bpf/runtimes/php/functions.h"
#include "bpf/runtimes/php/generators.h"

/* Where the interpreter keeps the running frame and instruction: r14 and r15, or x27 and x28. */
#define PHP_FRAME_REGISTER (ARCH_HAS_LINK_REGISTER ? 27 % ARCH_REGISTERS : 14)
#define PHP_INSTRUCTION_REGISTER (PHP_FRAME_REGISTER + 1)

#define PHP_USUAL_FIBER_STACK_SIZE (2UL << 20)

/* How many instructions begin at globals_handler. */
#define PHP_HANDLER_INSTRUCTIONS 3

/*
 * Callers mostly lie just below a frame, on PHP's own stack, so one read serves several. It stays
 * in the frame's page, since the one before may be absent.
 */
WALKER int php_buffer_fill(walk_handle handle, uint64_t frame)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t size = frame % TARGET_PAGE_SIZE + PHP_FRAME_HEAD_SIZE;
	struct php_walk *php;

	if (!walk)
		return false;
	php = &walk->php;
	OPAQUE(size);
	if (size > PHP_STACK_BUFFER_SIZE)
		size = PHP_STACK_BUFFER_SIZE;
	php->buffer_end = frame + PHP_FRAME_HEAD_SIZE;
	php->buffer_start = php->buffer_end - size;
	return walk_read(walk, php->buffer, size, php->buffer_start);
}

/* Loads the head of the walk's frame. */
INLINE bool php_frame_read(walk_handle handle, struct php_walk *php)
{
	const uint64_t *head;
	uint64_t index;

	if (!php_is_pointer(php->frame))
		return false;
	if ((php->frame < php->buffer_start ||
	     php->frame + PHP_FRAME_HEAD_SIZE > php->buffer_end) &&
	    !php_buffer_fill(handle, php->frame))
		return false;
	index = (php->frame - php->buffer_start) / 8;
	OPAQUE(index);
	if (index > (PHP_STACK_BUFFER_SIZE - PHP_FRAME_HEAD_SIZE) / 8)
		return false;
	head = php->buffer + index;
	php->instruction = head[PHP_FRAME_INSTRUCTION / 8];
	php->generator = head[PHP_FRAME_GENERATOR / 8];
	php->function = head[PHP_FRAME_FUNCTION / 8];
	php->this = head[PHP_FRAME_THIS / 8];
	php->flags = head[PHP_FRAME_FLAGS / 8];
	php->caller = head[PHP_FRAME_CALLER / 8];
	return true;
}

INLINE bool php_function_holds(const struct php_function *function, uint64_t instruction)
{
	uint64_t offset = instruction - function->start;

	return offset % PHP_INSTRUCTION_SIZE == 0 &&
	       offset / PHP_INSTRUCTION_SIZE < function->instruction_count;
}

/*
 * The interpreter saves the running instruction in its frame only before it calls what may throw.
 * Such a callee may have put the registers to other use.
 */
INLINE uint64_t php_leaf_instruction(const struct runtime_walk *walk,
				     const struct php_function *function)
{
	const uint32_t both = 3U << PHP_FRAME_REGISTER;
	const struct unwind_state *state = &walk->state;

	if (walk->runtime.php.hides_instruction)
		return 0;
	if ((state->known & ~state->saved & both) == both &&
	    state->registers[PHP_FRAME_REGISTER] == walk->php.frame &&
	    php_function_holds(function, state->registers[PHP_INSTRUCTION_REGISTER]))
		return state->registers[PHP_INSTRUCTION_REGISTER];
	return walk->php.instruction;
}

/* Notes the frame's instruction in @function. Returns false if it is unknown. */
INLINE bool php_instruction_load(struct runtime_walk *walk, struct php_function *function)
{
	const struct php_layout *layout = &walk->runtime.php;
	uint64_t globals = walk->end.base + walk->runtime.root;
	uint64_t instruction =
		walk->depth ? walk->php.instruction : php_leaf_instruction(walk, function);

	if (instruction - (globals + layout->globals_handler) <
	    (uint64_t)PHP_HANDLER_INSTRUCTIONS * PHP_INSTRUCTION_SIZE)
		instruction = word_at(walk, globals + layout->globals_thrower);
	if (!php_function_holds(function, instruction))
		return false;
	if (instruction == function->instruction)
		return true;
	if (!walk_read(walk, walk->object, PHP_INSTRUCTION_SIZE, instruction))
		return false;
	function->instruction = instruction;
	function->extra = walk->object_halves[PHP_INSTRUCTION_EXTRA / 4];
	function->line = walk->object_halves[PHP_INSTRUCTION_LINE / 4];
	function->opcode = walk->object[PHP_INSTRUCTION_OPCODE];
	return true;
}

/* Returns an enum stop. */
INLINE int php_anchored_frame_add(walk_handle handle, struct runtime_walk *walk, uint64_t key,
				  uint64_t position, uint64_t anchor)
{
	int stop = frame_push(handle, walk, key, position);

	if (!stop)
		last_frame(walk)->anchor = anchor;
	return stop;
}

/* Returns an enum stop. */
INLINE int php_internal_frame_add(walk_handle handle, struct runtime_walk *walk,
				  const struct php_function *function, uint64_t anchor)
{
	if (!walk->depth && function->runs_patterns)
		php_anchored_frame_add(handle, walk, KEY_REGULAR_EXPRESSION, POSITION_UNKNOWN,
				       ANCHOR_IF_GENERATED);
	return php_anchored_frame_add(handle, walk, function->key, POSITION_UNKNOWN, anchor);
}

/* Adds the function that an instruction calls without a frame. Returns an enum stop. */
INLINE int php_frameless_call_add(walk_handle handle, struct runtime_walk *walk, uint64_t number,
				  uint64_t anchor)
{
	uint64_t table = word_at(walk, walk->end.base + walk->runtime.php.frameless_functions);
	const struct php_function *function =
		php_function_find(handle, walk, word_at(walk, table + 8 * number));

	if (!function || function->kind != PHP_INTERNAL_FUNCTION)
		return STOP_INTERPRETER;
	/* An extension that observes calls gives it a frame after all. */
	if (walk->depth && last_frame(walk)->key == function->key)
		return STOP_NONE;
	return php_internal_frame_add(handle, walk, function, anchor);
}

/*
 * Whether the frame is the outermost of a call of the interpreter on the running native stack. A
 * generator that waits in a `yield from` has no such call.
 */
INLINE bool php_frame_ends_run(struct runtime_walk *walk)
{
	const struct php_walk *php = &walk->php;

	return php->flags & PHP_CALL_FROM_C && !php->has_left_fiber && !php->outermost_generator &&
	       !php_generator_is_idle(walk);
}

/* Returns an enum stop. Compiled code keeps the position of a frame only while that calls. */
INLINE int php_user_frame_add(walk_handle handle, struct runtime_walk *walk,
			      struct php_function *function)
{
	uint64_t key = function->key, anchor = walk->depth ? 0 : ANCHOR_IF_INTERPRETED;
	uint64_t position = POSITION_UNKNOWN;
	int stop = STOP_NONE;

	if (php_instruction_load(walk, function)) {
		if (function->line <= POSITION_MASK)
			position = POSITION_IS_LINE | function->line;
		if (function->opcode >= PHP_FIRST_FRAMELESS_OPCODE &&
		    function->opcode <= PHP_LAST_FRAMELESS_OPCODE &&
		    walk->runtime.php.frameless_functions)
			stop = php_frameless_call_add(handle, walk, function->extra, anchor);
	}
	if (!stop)
		stop = php_anchored_frame_add(handle, walk, key, position, anchor);
	if (!stop && php_frame_ends_run(walk))
		run_end(walk, anchor);
	return stop;
}

/*
 * The function of a fiber's first frame is a constant, on a page that the process may never have
 * touched. The rest of that frame is zero, which no caller's instruction is.
 */
INLINE bool php_frame_starts_fiber(const struct runtime_walk *walk,
				   const struct php_function *function)
{
	return function->key == PHP_UNNAMED_KEY && !function->start && !walk->php.instruction &&
	       !walk->php.flags;
}

/* Returns an enum stop. */
INLINE int php_frame_add(walk_handle handle, struct runtime_walk *walk)
{
	struct php_function *function = php_function_find(handle, walk, walk->php.function);

	if (!function)
		return STOP_INTERPRETER;
	switch (php_frame_starts_fiber(walk, function) ? PHP_FIBER_START : function->kind) {
	case PHP_USER_FUNCTION:
		return php_user_frame_add(handle, walk, function);
	case PHP_INTERNAL_FUNCTION:
		/* The anchor places a function that was called from C. */
		return php_internal_frame_add(handle, walk, function,
					      walk->php.has_left_fiber ? 0 : function->start);
	case PHP_FIBER_START:
		return php_fiber_leave(handle, walk);
	default:
		return STOP_NONE;
	}
}

/* Returns an enum stop. */
WALKER int php_step(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct php_walk *php;
	int stop = STOP_NONE;

	if (!walk)
		return STOP_BUSY;
	php = &walk->php;
	if (chain_has_cycle(walk, php->frame) || !php_frame_read(handle, php))
		return STOP_INTERPRETER;
	/* The daemon marks the calls that lack frames. */
	if (walk->links == 1 && php_generator_is_switching(walk))
		return STOP_WHOLE;
	if (php->function)
		stop = php_frame_add(handle, walk);
	else if (php->outermost_generator)
		stop = STOP_INTERPRETER;
	else if (php_frame_is_placeholder(walk))
		php_delegators_begin(php);
	if (stop)
		return stop;
	if (php->outermost_generator) {
		stop = php_delegator_next(handle);
	} else {
		php->callee_frame = php->frame;
		php->frame = php->caller;
	}
	if (stop || php->frame)
		return stop;
	return php_is_in_fiber(php) ? php_frames_discard(walk, STOP_INTERPRETER) : STOP_WHOLE;
}

DEFINE_REPETITION(php_steps, php_step)

/*
 * The globals are those of one thread, but an extension or an embedder may start others. PHP notes
 * where on the native stack a fatal error would jump to. A coroutine's stack has no known size.
 */
INLINE bool php_runs_on_thread(const struct runtime_walk *walk, uint64_t bailout)
{
	if (!bailout || !walk->stack_size)
		return walk->is_main_thread ||
		       bailout - walk->stack_pointer < PHP_USUAL_FIBER_STACK_SIZE;
	return bailout - walk->stack_pointer < walk->stack_size;
}

/* Returns an enum stop. */
WALKER int php_begin(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct php_layout *layout;
	struct php_walk *php;
	uint64_t distance;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.php;
	php = &walk->php;
	php->callee_frame = php->has_left_fiber = php->outermost_generator = 0;
	php->buffer_start = php->buffer_end = 0;
	distance = layout->globals_frame - layout->globals_bailout;
	if (!object_read(handle, walk->end.base + walk->runtime.root + layout->globals_bailout,
			 distance + 8) ||
	    !php_runs_on_thread(walk, object_word(walk, 0)))
		return STOP_WHOLE;
	php->frame = object_word(walk, distance);
	if (php_fiber_find(walk, object_word(walk, 0)) && php_is_mid_jump(walk))
		return STOP_INTERPRETER;
	if (!php->frame)
		return STOP_WHOLE;
	php_request_tag(handle, walk);
	return STOP_NONE;
}

DEFINE_SIDE_WALK(php)
