/* Finds the interpreter that a thread is running. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/walk.h"

/*
 * A threaded Perl keeps its interpreter under a pthread key. glibc has the first 32 such values in
 * the thread's control block, which on arm64 is below the thread pointer. musl has them just above.
 */
#define PERL5_KEYS_BELOW (ARCH_HAS_LINK_REGISTER ? 1792UL : 0UL)
#define PERL5_KEYS_SIZE (ARCH_HAS_LINK_REGISTER ? 2560UL : 1536UL)
#define PERL5_KEYS_STEP 128

/* No process has the memory for more contexts on one stack. */
#define PERL5_MAX_CONTEXTS (1 << 28)

INLINE bool perl_is_pointer(uint64_t address)
{
	return address % 8 == 0 && address >= TARGET_PAGE_SIZE && !(address >> 56);
}

/* Reads the head of a value into walk->object. Returns its type, or 0. */
INLINE uint32_t perl_value_read(walk_handle handle, struct runtime_walk *walk, uint64_t value)
{
	if (!object_read(handle, value, PERL5_SV_SIZE))
		return 0;
	return walk->object_halves[PERL5_SV_FLAGS / 4] & PERL5_SV_TYPE_MASK;
}

/* Goes on at the top of this stack of contexts. Returns false if it is none. */
WALKER int perl_stack_enter(walk_handle handle, uint64_t stack)
{
	struct runtime_walk *walk = walk_of(handle);
	struct perl_walk *perl;
	int64_t limit;

	if (!walk || !perl_is_pointer(stack) || !object_read(handle, stack, PERL5_STACK_HEAD_SIZE))
		return false;
	perl = &walk->perl;
	perl->previous_stack = walk->object_words[PERL5_STACK_PREVIOUS / 8];
	perl->contexts = walk->object_words[PERL5_STACK_CONTEXTS / 8];
	perl->index = (int32_t)walk->object_halves[PERL5_STACK_TOP / 4];
	perl->top_call = (int32_t)walk->object_halves[PERL5_STACK_TOP_CALL / 4];
	limit = (int32_t)walk->object_halves[PERL5_STACK_LIMIT / 4];
	return perl_is_pointer(perl->contexts) && perl->index >= -1 && perl->index <= limit &&
	       limit < PERL5_MAX_CONTEXTS &&
	       perl_value_read(handle, walk, walk->object_words[PERL5_STACK_VALUES / 8]) ==
		       PERL5_TYPE_AV;
}

/* Starts the walk in a threaded Perl's interpreter. Returns false if the address is not of one. */
WALKER int perl_interpreter_enter(walk_handle handle, uint64_t interpreter)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct perl_layout *layout;

	if (!walk || !perl_is_pointer(interpreter))
		return false;
	layout = &walk->runtime.perl;
	if (!object_read(handle, interpreter, layout->interpreter_stack + 8UL))
		return false;
	walk->perl.op = object_word(walk, layout->interpreter_op);
	walk->perl.cop = object_word(walk, layout->interpreter_cop);
	return perl_is_pointer(walk->perl.cop) &&
	       perl_stack_enter(handle, object_word(walk, layout->interpreter_stack));
}

/* Tries one step of words from @start. Leaves the place of the interpreter in walk->address. */
WALKER int perl_keys_search(walk_handle handle, uint64_t start)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || !walk_read(walk, walk->stack_buffer, PERL5_KEYS_STEP, start))
		return false;
	for (uint64_t i = 0; i < PERL5_KEYS_STEP / 8; i++) {
		walk->address = start + 8 * i;
		if (perl_interpreter_enter(handle, walk->stack_buffer[i]))
			return true;
	}
	return false;
}

/* Only the C library knows where a key's value is, so the interpreter is told by its form. */
INLINE bool perl_threaded_enter(walk_handle handle, struct runtime_walk *walk)
{
	struct search_result *cached =
		search_cache_entry(walk, walk->seed + walk->is_thread_pointer_low);
	uint64_t start =
		walk->thread_pointer - (walk->is_thread_pointer_low ? 0 : PERL5_KEYS_BELOW);

	if (cached->key == walk->search_key &&
	    perl_interpreter_enter(handle, word_at(walk, start + cached->value)))
		return true;
	for (uint64_t done = 0; done < PERL5_KEYS_SIZE; done += PERL5_KEYS_STEP) {
		if (!perl_keys_search(handle, start + done))
			continue;
		*cached = (struct search_result){ walk->search_key, walk->address - start };
		return true;
	}
	/* musl has the main thread's values elsewhere. The root is the first interpreter. */
	return walk->is_main_thread &&
	       perl_interpreter_enter(handle, word_at(walk, walk->end.base + walk->runtime.root));
}

/* The variables are those of one thread, but an extension or an embedder may start others. */
INLINE bool perl_unthreaded_enter(walk_handle handle, struct runtime_walk *walk)
{
	const struct perl_layout *layout = &walk->runtime.perl;
	uint64_t base = walk->end.base;

	if (!walk->is_main_thread &&
	    word_at(walk, base + layout->jump_variable) - walk->stack_pointer >= walk->stack_size)
		return false;
	walk->perl.op = word_at(walk, base + layout->op_variable);
	walk->perl.cop = word_at(walk, base + layout->cop_variable);
	return perl_stack_enter(handle, word_at(walk, base + walk->runtime.root));
}
