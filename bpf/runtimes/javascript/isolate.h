/*
 * Finds the frame by which the thread last left V8's code, as the thread's isolate has noted it. On
 * x86-64, the frame pointer may lead nowhere. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

#include "bpf/runtimes/javascript/top.h"
#include "bpf/unwind/thread_stack.h"
#include "bpf/unwind/tls.h"

/* An exit frame has its stack pointer this far below its frame pointer. */
#define JS_EXIT_SP 16

/* Node's thread-local variables take half of this. */
#define JS_STORAGE_SIZE 1024

/* Whether @isolate has an exit frame on the running stack. If so, that is in walk->address. */
WALKER int js_isolate_try(walk_handle handle, uint64_t isolate)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sp, exit;

	/* A control block has many pointers into itself and its stack. */
	if (!walk || isolate % 8 || isolate < UINT16_MAX || isolate >> 48 ||
	    isolate - walk->stack_pointer < walk->stack_size + MAX_THREAD_BLOCK_SIZE)
		return false;
	sp = walk->javascript.sp;
	exit = word_at(walk, isolate + walk->runtime.javascript.isolate_exit);
	if (exit - sp > JS_MAX_FRAME_SIZE || !js_is_marker(word_at(walk, exit - JS_FRAME_MARKER)))
		return false;
	/* Other variables lead to the stack too, but not to a call that a builtin has made. */
	sp = word_at(walk, exit - JS_EXIT_SP);
	if (sp - walk->javascript.sp >= exit - walk->javascript.sp ||
	    js_locate(handle, word_at(walk, sp - 8) - 1) != JS_BUILTIN)
		return false;
	walk->address = exit;
	*search_cache_entry(walk, key_mix(js_copy_key(walk), 1)) =
		(struct search_result){ .key = key_mix(js_copy_key(walk), 1), .value = isolate };
	return true;
}

WALKER int js_isolate_search(walk_handle handle, uint64_t start, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t at = 0; walk && at < CONTROL_BLOCK_SIZE && at < size; at += 8)
		if (js_isolate_try(handle, stack_word(handle, walk, start + at)))
			return true;
	return false;
}

/*
 * The isolate is in a thread-local variable that has no symbol, or in V8 10 under a pthread key. So
 * it is known by its value. Returns the exit frame's frame pointer, or 0.
 */
INLINE uint64_t js_exit_find(walk_handle handle, struct runtime_walk *walk)
{
	const struct tls_block *block = &walk->runtime.storage;
	const struct search_result *cached;
	uint64_t start = walk->thread_pointer - JS_STORAGE_SIZE, size = JS_STORAGE_SIZE;

	if (ARCH_HAS_LINK_REGISTER || !walk->runtime.javascript.isolate_exit)
		return 0;
	cached = search_cache_entry(walk, key_mix(js_copy_key(walk), 1));
	if (cached->key == walk->search_key && js_isolate_try(handle, cached->value))
		return walk->address;
	if (walk->runtime.javascript.has_code_in_header) {
		start = walk->thread_pointer;
		size = CONTROL_BLOCK_SIZE;
	} else if (block->access) {
		start = tls_address(block->access, walk->end.base + block->slot, block->is_musl,
				    walk->thread_pointer);
		size = start ? block->size : 0;
		start = (start - block->offset) & ~7UL;
	}
	return js_isolate_search(handle, start, size) ? walk->address : 0;
}
