/* Where one build of HotSpot keeps what a walk reads. The comments give HotSpot's own names. */
#pragma once

#include <stdint.h>

/*
 * The address of a part of a code blob is a sum of up to three of the blob's fields. Each is given
 * by its offset, or is 0 if it is not in the sum.
 */
struct java_blob_part {
	uint16_t base; /* a pointer; without one, the blob's own address */
	uint16_t offset;
	uint16_t short_offset;
};

/*
 * For the frozen frames of virtual threads: variables by their addresses in the file, or all 0. The
 * JVM finds the offsets of Java objects' fields as it starts, and keeps each in a variable.
 */
struct java_frozen_layout {
	uint32_t entry_return;			       /* ContinuationEntry::_return_pc */
	uint32_t is_compressed, heap_base, heap_shift; /* of references */
	uint32_t tail;				       /* a Continuation's newest chunk */
	uint32_t chunk_parent, chunk_top, chunk_bottom, chunk_stack;
};

/* An offset of 0 means that the build has no such field, unless the field may come first. */
struct java_layout {
	/* Variables, by their addresses in the file. */
	uint64_t heaps;		   /* CodeCache::_heaps, or the one CodeCache::_heap */
	uint64_t call_stub_return; /* StubRoutines::_call_stub_return_address */
	uint64_t return_barrier;   /* StubRoutines::_cont_returnBarrier, or 0 */
	uint64_t stubs;		   /* StubCodeDesc::_list, or 0 */
	uint64_t threads; /* ThreadsSMRSupport::_java_thread_list, or Threads::_thread_list */
	struct java_frozen_layout frozen;

	uint16_t array_length, array_items; /* GrowableArray; no items if there is one heap */
	uint16_t heap_start, heap_end, heap_segment_map, heap_segment_bits;
	uint16_t block_header_size, block_is_used;
	uint16_t queue_start, queue_size; /* the interpreter's StubQueue */
	uint16_t stub_begin;		  /* StubCodeDesc */

	uint16_t blob_size, blob_header_size, blob_name, blob_frame_size, blob_frame_complete;
	uint16_t upcall_anchor; /* UpcallStub::_frame_data_offset */
	uint16_t nmethod_size, nmethod_method, nmethod_compile_id, nmethod_original_pc;
	struct java_blob_part code, pcs, pcs_end, scopes, metadata, deopt_handler, deopt_mh_handler;

	uint16_t method_const, method_entry;
	uint16_t const_size, const_words, const_pool, const_flags, const_code_size, const_name;
	uint16_t has_lines_flag;
	uint16_t pool_size, pool_class, pool_file;
	uint16_t class_name, class_file;
	uint16_t symbol_length, symbol_text;

	uint16_t thread_stack_base, thread_stack_size, thread_state, thread_anchor, thread_next;
	uint16_t list_length, list_threads;
	uint16_t anchor_sp, anchor_pc, anchor_fp;
	uint16_t wrapper_anchor;

	/* In bytes below the frame pointer. */
	uint16_t frame_wrapper;
	uint16_t frame_bytecode;
};

#define JAVA_FIRST_WITH_CONTINUATIONS 19

/* From this version, variable-length integers have no zero bytes. */
#define JAVA_FIRST_WITHOUT_ZEROS 20

/*
 * Adds byte number @index of a variable-length integer (UNSIGNED5) to *@sum. Returns whether
 * another follows.
 */
static inline __attribute__((always_inline)) int java_integer_add(uint32_t *sum, uint32_t index,
								  uint32_t byte, uint32_t major)
{
	*sum += (byte - (major >= JAVA_FIRST_WITHOUT_ZEROS)) << 6 * index;
	return byte >= 192 && index < 4;
}
