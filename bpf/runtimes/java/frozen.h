/*
 * A virtual thread that has yielded gets only its top frames back. The lowest of those returns to a
 * barrier, and the rest stay frozen in chunks on the Java heap. There, an interpreted frame's
 * pointers into the stack are distances in words. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/java/colour.h"
#include "bpf/runtimes/java/thread.h"

/* The frame of enterSpecial() has a ContinuationEntry of this size, just below its frame record. */
#define JAVA_ENTRY_RECORD_SIZE 64
#define JAVA_ENTRY_CONTINUATION 16

/* The thread's pointer to that entry is within this many bytes after its anchor. */
#define JAVA_ENTRY_FIELD_RANGE 1024

/* Of doYield(). Every other nmethod with a frame has a larger one. */
#define JAVA_YIELD_FRAME_SIZE 16

#define JAVA_MAX_CHUNK_WORDS (1U << 24)
#define JAVA_MAX_EMPTY_CHUNKS 4

/* The value of one of the JVM's variables of type int. */
INLINE uint64_t java_int_at(struct runtime_walk *walk, uint64_t variable)
{
	return (uint32_t)word_at(walk, walk->end.base + variable);
}

/* Sets java->chunk to the object in a field of @object. The JVM has the field's offset at @field.
 */
WALKER int java_reference_read(walk_handle handle, uint64_t object, uint64_t field)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_frozen_layout *layout;
	uint64_t reference;

	if (!walk)
		return 0;
	layout = &walk->runtime.java.frozen;
	object += java_int_at(walk, field);
	if (!walk_read(walk, &walk->word, sizeof(walk->word), object)) {
		walk->java.chunk = JAVA_BAD_CHUNK;
		return 0;
	}
	reference = walk->word;
	if (!(uint8_t)java_int_at(walk, layout->is_compressed)) {
		walk->java.chunk = java_uncolour(reference);
		return 0;
	}
	reference = (uint64_t)(uint32_t)reference << (java_int_at(walk, layout->heap_shift) & 7);
	walk->java.chunk =
		reference ? reference + word_at(walk, walk->end.base + layout->heap_base) : 0;
	return 0;
}

/* Sets the frame to the top of java->chunk. Returns 0 if that is empty, and -1 if it is corrupt. */
INLINE int java_chunk_enter(walk_handle handle, struct runtime_walk *walk)
{
	const struct java_frozen_layout *layout = &walk->runtime.java.frozen;
	struct java_walk *java = &walk->java;
	uint64_t start, top, bottom;

	if (java->chunk % 8)
		return -1;
	start = java->chunk + java_int_at(walk, layout->chunk_stack);
	top = (uint32_t)word_at(walk, java->chunk + java_int_at(walk, layout->chunk_top));
	bottom = (uint32_t)word_at(walk, java->chunk + java_int_at(walk, layout->chunk_bottom));
	if (!top || top > bottom || bottom > JAVA_MAX_CHUNK_WORDS)
		return -1;
	if (top == bottom)
		return 0;
	java->chunk_end = start + 8 * bottom;
	java_caller_from_record(handle, start + 8 * top - 16, start + 8 * top);
	java->frame = java->caller;
	java->frame.fp = java->frame.sp - 16 + 8 * java->frame.fp;
	return java_is_code(walk, java->frame.pc) ? 1 : -1;
}

/* Goes on at the carrier thread's enterSpecial(), after a marker unless @is_whole. */
INLINE int java_carrier_resume(walk_handle handle, struct runtime_walk *walk, bool is_whole)
{
	struct java_walk *java = &walk->java;
	uint64_t entry = walk->runtime.java.frozen.entry_return;

	java->chunk = 0;
	java->footing = JAVA_CALLER;
	java_caller_from_record(handle, java->carrier_fp, java->carrier_fp + 16);
	java->frame = java->caller;
	if (entry)
		java->frame = (struct java_frame){ .pc = word_at(walk, walk->end.base + entry),
						   .sp = java->carrier_fp - JAVA_ENTRY_RECORD_SIZE,
						   .fp = java->carrier_fp };
	return is_whole ? STOP_NONE : frame_add(handle, KEY_FROZEN_FRAMES, POSITION_UNKNOWN);
}

/*
 * Goes on at the first chunk with frames, from the one in a field of @object. Without one, frames
 * are missing if @has_frames. Returns an enum stop.
 */
WALKER int java_chunks_enter(walk_handle handle, uint64_t object, uint64_t field, int has_frames)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return STOP_BUSY;
	walk->java.footing = JAVA_CALLER;
	for (uint32_t i = 0; field && i < JAVA_MAX_EMPTY_CHUNKS; i++) {
		int result;

		java_reference_read(handle, object, field);
		if (!walk->java.chunk)
			return java_carrier_resume(handle, walk, !has_frames);
		result = java_chunk_enter(handle, walk);
		if (result > 0)
			return STOP_NONE;
		object = walk->java.chunk;
		field = result ? 0 : walk->runtime.java.frozen.chunk_parent;
	}
	return java_carrier_resume(handle, walk, false);
}

/* Whether the thread's field at @field points at a ContinuationEntry above the frame. */
WALKER int java_entry_field_try(walk_handle handle, uint64_t field)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t entry, record;

	if (!walk)
		return false;
	entry = stack_word(handle, walk, field);
	record = entry + JAVA_ENTRY_RECORD_SIZE;
	if (entry % 16 || record - walk->java.frame.sp > JAVA_MAX_FRAME_SIZE ||
	    !java_is_code(walk, arch_code_address(word_at(walk, record + 8))))
		return false;
	walk->java.carrier_fp = record;
	return true;
}

/*
 * Sets java->carrier_fp. A thawed frame's saved frame pointer may be from any earlier mount, so the
 * thread is asked. Java 21 does not export that field, but no other before it points into the stack
 * above the frame.
 */
WALKER int java_carrier_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t offset = 24; walk && offset < JAVA_ENTRY_FIELD_RANGE; offset += 8)
		if (java_entry_field_try(handle, walk->java.thread +
							 walk->runtime.java.thread_anchor + offset))
			return true;
	return false;
}

/*
 * The step from the barrier, or from a stub that thaws. While frames are being frozen or thawed,
 * some are both in a chunk and on the stack. Returns an enum stop.
 */
INLINE int java_barrier_step(walk_handle handle, struct runtime_walk *walk, bool is_thawing)
{
	struct java_walk *java = &walk->java;

	/* Continuations within continuations are not supported, and could lead in a circle. */
	if (java->carrier_fp || !java_thread_find(handle, 0) || !java_carrier_find(handle))
		return STOP_INTERPRETER;
	return java_chunks_enter(
		handle,
		stack_word(handle, walk,
			   java->carrier_fp - JAVA_ENTRY_RECORD_SIZE + JAVA_ENTRY_CONTINUATION),
		is_thawing || java->is_freezing ? 0 : walk->runtime.java.frozen.tail, true);
}

/* Moves to the caller of a frozen frame, whose step has ended with @stop. Returns an enum stop. */
WALKER int java_frozen_advance(walk_handle handle, int stop)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t record, end;
	struct java_walk *java;

	if (!walk || (stop && stop != STOP_INTERPRETER))
		return stop;
	java = &walk->java;
	record = java->caller.sp - 16;
	end = java->caller.sp + 16;
	if (java_is_interpreter(walk, java->frame.pc)) {
		record = java->frame.fp;
		/* The pointer to the first local is next to that to the bytecode. */
		end = record + 8 +
		      8 * stack_word(handle, walk, record - walk->runtime.java.frame_bytecode + 8);
		java->caller.sp =
			record + 8 * stack_word(handle, walk, record - JAVA_FRAME_CALLER_SP);
		if (java->caller.sp <= record)
			java->caller.sp = record + 16;
	}
	if (!stop && end >= java->chunk_end)
		return java_chunks_enter(handle, java->chunk,
					 walk->runtime.java.frozen.chunk_parent, false);
	if (stop || !java_is_code(walk, java->caller.pc) || java->caller.sp <= java->frame.sp)
		return java_chunks_enter(handle, 0, 0, true);
	java->frame = java->caller;
	java->frame.fp = record + 8 * java->caller.fp;
	return STOP_NONE;
}
