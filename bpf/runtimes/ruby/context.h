/* Finds the fiber that a CRuby thread is running. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/frame_buffer.h"
#include "bpf/unwind/tls.h"

/* How far into thread-local storage the variable for the running context is looked for. */
#define CRUBY_STORAGE_SIZE 8192
#define CRUBY_STORAGE_STEP 128

/* The main thread's stack may be somewhat larger than Ruby allows itself. */
#define CRUBY_STACK_SLACK (64UL << 10)

#define CRUBY_MAX_STACK_WORDS (1UL << 28)

/* A context, which is a fiber's state, is the running one if its thread points back at it. */
INLINE bool ruby_is_running_context(struct runtime_walk *walk, uint64_t context)
{
	const struct ruby_layout *layout = &walk->runtime.ruby;
	uint64_t thread;

	if (context % 8 || context < TARGET_PAGE_SIZE || context >> 56)
		return false;
	thread = word_at(walk, context + layout->context_thread);
	return thread >= TARGET_PAGE_SIZE &&
	       word_at(walk, thread + layout->thread_context) == context;
}

/* A thread object passes ruby_is_running_context() too, but has no frame inside a stack. */
INLINE bool ruby_has_stack(struct runtime_walk *walk, uint64_t context)
{
	const struct ruby_layout *layout = &walk->runtime.ruby;
	uint64_t size = word_at(walk, context + layout->context_stack_size);
	uint64_t frame = word_at(walk, context + layout->context_frame);

	return size < CRUBY_MAX_STACK_WORDS &&
	       frame - word_at(walk, context + layout->context_stack) - 1 < 8 * size;
}

/* Searches one step of the storage, after @done bytes of it. */
WALKER int ruby_storage_search(walk_handle handle, uint64_t done)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t start;

	if (!walk)
		return false;
	start = walk->ruby.storage + (ARCH_HAS_LINK_REGISTER || walk->runtime.storage.access ?
					      done :
					      -done - CRUBY_STORAGE_STEP);
	if (!object_read(handle, start, CRUBY_STORAGE_STEP))
		return false;
	for (uint64_t offset = 0;
	     offset < CRUBY_STORAGE_STEP && done + offset < walk->ruby.storage_size; offset += 8) {
		walk->ruby.slot = start + offset;
		if (ruby_is_running_context(walk, object_word(walk, offset)) &&
		    ruby_has_stack(walk, object_word(walk, offset)))
			return true;
	}
	return false;
}

/*
 * Sets the place from which the variable has the same distance in each thread, and the range in
 * which to look for it. A library has a block of its own. A program's block is next to the thread
 * pointer: below it on x86-64, and above it on arm64. Returns false if the thread has no block.
 */
WALKER int ruby_storage_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct tls_block *block;
	uint64_t variable;

	if (!walk)
		return false;
	block = &walk->runtime.storage;
	if (!block->access || walk->is_thread_pointer_low) {
		walk->ruby.storage = walk->thread_pointer;
		walk->ruby.storage_size = CRUBY_STORAGE_SIZE;
		return walk->thread_pointer != 0;
	}
	variable = tls_address(block->access, walk->end.base + block->slot, block->is_musl,
			       walk->thread_pointer);
	walk->ruby.storage = (variable - block->offset) & ~7UL;
	walk->ruby.storage_size = block->size;
	return variable != 0;
}

/* Since 3.3 no symbol says where the thread-local variable is, so it is known by its value. */
INLINE uint64_t ruby_context_find(walk_handle handle, struct runtime_walk *walk)
{
	struct search_result *cached =
		search_cache_entry(walk, walk->seed + walk->is_thread_pointer_low);
	const struct ruby_walk *ruby = &walk->ruby;
	uint64_t context;

	if (!ruby_storage_find(handle))
		return 0;
	if (cached->key == walk->search_key) {
		context = word_at(walk, ruby->storage + cached->value);
		if (!context || ruby_is_running_context(walk, context))
			return context;
		cached->key = 0;
		return 0;
	}
	for (uint64_t done = 0; done < CRUBY_STORAGE_SIZE && done < ruby->storage_size;
	     done += CRUBY_STORAGE_STEP) {
		if (!ruby_storage_search(handle, done))
			continue;
		*cached = (struct search_result){ walk->search_key, ruby->slot - ruby->storage };
		return word_at(walk, ruby->slot);
	}
	return 0;
}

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
	ruby->stack = stack;
	frame_buffers_clear(walk);
	ruby->vm = word_at(walk, thread + layout->thread_vm);
	ruby->last_path = ruby->is_frame_reported = 0;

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
