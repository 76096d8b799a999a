/*
 * Finds the callers of the frames at the top of a Java stack, which may be half built, or have
 * registers pushed below them. Include bpf/runtimes/walkers.h instead.
 */
#pragma once

/* In the low bit of a frame's extent: the frame ends with its frame record. */
#define JAVA_HAS_RECORD 1

#ifdef ARCH_X86_64
#include "bpf/runtimes/java/code_x86_64.h"
#else
#include "bpf/runtimes/java/code_arm64.h"
#endif

/* A barrier of the collector saves up to this many words of registers below its method's frame. */
#define JAVA_MAX_PUSHED_WORDS 320

/* Sets java->caller for a frame of which @extent bytes are on the stack. */
WALKER int java_extent_apply(walk_handle handle, uint64_t extent)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sp;

	if (!walk)
		return 0;
	sp = walk->java.frame.sp + (extent & ~(uint64_t)JAVA_HAS_RECORD);
	if (extent & JAVA_HAS_RECORD)
		java_caller_from_record(handle, sp - 16, sp);
	else
		java_caller_set(&walk->java, java_bare_return(handle, walk, sp), sp);
	return 0;
}

/*
 * Tries the word at @address as the return address. The stack has many stale ones, so this must be
 * of a call of the frame's own code. The interpreter calls through a register, and is known by the
 * frame pointer that an nmethod has saved.
 */
WALKER int java_return_try(walk_handle handle, uint64_t address, int is_nmethod)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_walk *java;
	uint64_t word;

	if (!walk || --walk->read_budget < 0)
		return false;
	java = &walk->java;
	word = arch_code_address(stack_word(handle, walk, address));
	if (!java_is_code(walk, word))
		return false;
	java_caller_set(java, word, address + 8);
	if (is_nmethod || ARCH_HAS_LINK_REGISTER || address == java->frame.fp + 8)
		java->caller.fp = stack_word(handle, walk, address - 8);
	if (is_nmethod && java_is_interpreter(walk, word))
		return java->caller.fp - address < TARGET_PAGE_SIZE;
	return java_call_is_own(handle, word);
}

/*
 * An nmethod may have been called through a stub, which cannot vouch for it. So its search ends at
 * the first address of code, since a later one could skip that caller.
 */
WALKER int java_return_search(walk_handle handle, uint64_t start, int is_nmethod)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return false;
	walk->java.caller.pc = 0;
	for (uint64_t i = 0; i < JAVA_MAX_PUSHED_WORDS; i++) {
		if (java_return_try(handle, start + 8 * i, is_nmethod))
			return true;
		if (is_nmethod && walk->java.caller.pc)
			break;
	}
	return false;
}

/* Finds the caller of the top frame, in the loaded nmethod whose body begins at @body. */
INLINE bool java_top_caller_find(walk_handle handle, struct runtime_walk *walk, uint64_t body)
{
	struct java_walk *java = &walk->java;
	uint64_t size = java->frame_size;

	java->own_start = java->blob;
	java->own_size = java->blob_size;
	java_extent_apply(handle, java_frame_extent(handle, body));
	return java_caller_fits(handle) ||
	       (java_return_search(handle, java->frame.sp + (size ? size - 8 : 0), true) &&
		java_caller_fits(handle));
}

/*
 * Finds the caller of a frame in the loaded blob, which is no nmethod. Such code may have a frame
 * of a known size, a frame record, some pushed registers, or nothing. A frame pointer that no call
 * vouches for may be an ancestor's. Returns the caller's footing, or -1.
 */
INLINE int java_stub_caller_find(walk_handle handle, struct java_walk *java)
{
	uint64_t size = java->frame_size, sp = java->frame.sp, fp = java->frame.fp;
	bool has_record = fp - sp < JAVA_MAX_FRAME_SIZE;

	java->own_start = java->blob;
	java->own_size = java->blob_size;
	if (size && java->footing != JAVA_INTERRUPTED) {
		java_extent_apply(handle, size | JAVA_HAS_RECORD);
		if (java_caller_fits(handle))
			return JAVA_CALLER;
	}
	if (java->footing == JAVA_CALLER) {
		java_caller_from_record(handle, fp, fp + 16);
		return has_record ? JAVA_CALLER : -1;
	}
	if (java->stub_kind == JAVA_ADAPTERS || java->stub_kind == JAVA_VTABLE_STUBS)
		return java_frameless_caller_find(handle) ? JAVA_TOP : -1;
	if ((!ARCH_HAS_LINK_REGISTER && java_return_try(handle, sp, false)) ||
	    (has_record && java_return_try(handle, fp + 8, false)) ||
	    (!ARCH_HAS_LINK_REGISTER && java_return_search(handle, sp, false)))
		return JAVA_TOP;
	java_extent_apply(handle, size | JAVA_HAS_RECORD);
	return (size && java_caller_fits(handle)) || java_frameless_caller_find(handle) ? JAVA_TOP :
											  -1;
}

/*
 * For an interrupted interpreter, whose frame pointer is not the method's own at the start and the
 * end of a call. Returns whether it has found the caller. java->method is then the one that is
 * being entered, or 0.
 */
INLINE bool java_interpreter_edge_find(walk_handle handle, struct runtime_walk *walk)
{
	uint64_t method;

	walk->java.method = 0;
	if (java_interpreter_exit_find(handle))
		return true;
	method = walk->state.registers[JAVA_METHOD_REGISTER];
	if (method % 8 || method < UINT16_MAX ||
	    !java_interpreter_entry_find(
		    handle,
		    walk->java.frame.pc - word_at(walk, method + walk->runtime.java.method_entry)))
		return false;
	walk->java.method = method;
	return true;
}
