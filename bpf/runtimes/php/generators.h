/*
 * Finds the generators that wait in a `yield from`. Include bpf/runtimes/walkers.h instead.
 *
 * Only the innermost generator runs. Its caller is a placeholder frame inside the outermost, and
 * each generator points at the one that it yields from.
 */
#pragma once

#include "bpf/runtimes/walk.h"

/* Notes the frame of one generator. Returns an enum stop, which is STOP_WHOLE after the last. */
WALKER int php_delegator_note(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct php_layout *layout;
	uint64_t frame, index;
	struct php_walk *php;

	if (!walk)
		return STOP_BUSY;
	layout = &walk->runtime.php;
	php = &walk->php;
	if (php->delegators_passed == php->delegators_left)
		return STOP_WHOLE;
	if (!object_read(handle, php->next_generator, layout->generator_delegate + 8UL))
		return STOP_INTERPRETER;
	frame = object_word(walk, layout->generator_frame);
	php->next_generator = object_word(walk, layout->generator_delegate);
	/* The running generator has a delegate too, once it has come to a `yield from`. */
	if (!php->next_generator || frame == php->callee_frame)
		return STOP_WHOLE;
	index = php->delegators_passed++;
	OPAQUE(index);
	php->delegators[index % PHP_DELEGATOR_RING_SIZE] = frame;
	return STOP_NONE;
}

DEFINE_REPETITION(php_delegators_note, php_delegator_note)

/* Passes over at most delegators_left generators from the outermost. Returns an enum stop. */
INLINE int php_delegators_pass(walk_handle handle, struct php_walk *php)
{
	int stop;

	php->next_generator = php->outermost_generator;
	php->delegators_passed = 0;
	stop = php_delegators_note(handle);
	php->delegators_left = php->delegators_passed;
	return stop == STOP_WHOLE ? STOP_NONE : stop ?: STOP_TOO_DEEP;
}

/* Sets the walk's frame to the next delegator's, or to their caller's. Returns an enum stop. */
WALKER int php_delegator_next(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	struct php_walk *php;
	uint64_t index;
	int stop;

	if (!walk)
		return STOP_BUSY;
	php = &walk->php;
	/* The ring has been used up, or not been filled yet. */
	if (php->delegators_passed - php->delegators_left >= PHP_DELEGATOR_RING_SIZE) {
		stop = php_delegators_pass(handle, php);
		if (stop)
			return stop;
	}
	if (!php->delegators_left) {
		php->outermost_generator = 0;
		php->frame = php->placeholder_caller;
		return STOP_NONE;
	}
	index = --php->delegators_left;
	OPAQUE(index);
	php->frame = php->delegators[index % PHP_DELEGATOR_RING_SIZE];
	return php->frame ? STOP_NONE : STOP_INTERPRETER;
}

/* Other frames without a function are copies, which may have any object for their $this. */
INLINE bool php_frame_is_placeholder(const struct runtime_walk *walk)
{
	return walk->php.frame == walk->php.this + walk->runtime.php.generator_placeholder;
}

INLINE void php_delegators_begin(struct php_walk *php)
{
	php->outermost_generator = php->this;
	php->placeholder_caller = php->caller;
	php->delegators_left = MAX_INTERPRETED_FRAMES;
	php->delegators_passed = 0;
}

/* A generator that yields from an array or an iterator is resumed without the interpreter. */
INLINE bool php_generator_is_idle(struct runtime_walk *walk)
{
	return walk->php.flags & PHP_CALL_GENERATOR &&
	       (uint8_t)word_at(walk, walk->php.generator + walk->runtime.php.generator_values +
					      PHP_VALUE_TYPE);
}

/*
 * For the innermost frame. PHP makes a generator's frame the current one before it links the frame
 * to its resumer, and marks the generator as running after that. Until then the link is an old one.
 */
INLINE bool php_generator_is_switching(struct runtime_walk *walk)
{
	const struct php_layout *layout = &walk->runtime.php;

	if (!walk->php.function || !(walk->php.flags & PHP_CALL_GENERATOR) ||
	    word_at(walk, walk->php.generator + layout->generator_flags) & PHP_GENERATOR_IS_RUNNING)
		return false;
	/* Some versions fetch the next value of an array after the link and before the mark. */
	return walk->state.pc - (walk->end.base + layout->resume_start) < layout->resume_size ||
	       !php_generator_is_idle(walk);
}
