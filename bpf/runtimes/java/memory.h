/* Reads a JVM's stacks and its code cache. Include bpf/runtimes/walkers.h instead. */
#pragma once

#include "bpf/runtimes/stack.h"

/* The largest code cache that HotSpot allows, and more than any interpreter or frame takes. */
#define JAVA_MAX_CODE_SIZE (4UL << 30)
#define JAVA_MAX_INTERPRETER_SIZE (4UL << 20)
#define JAVA_MAX_FRAME_SIZE (4UL << 20)

/* A step in a segment map goes back by up to 254 segments. Real searches take at most 10. */
#define JAVA_MAX_SEGMENT_STEPS 128
#define JAVA_FREE_SEGMENT 255

/* In bytes below an interpreted frame's frame pointer. */
#define JAVA_FRAME_CALLER_SP 8
#define JAVA_FRAME_METHOD 24

/* How the names of some blobs begin, as little-endian numbers. */
#define JAVA_STUB_ROUTINES 0x74756f5262757453 /* "StubRout": many stubs, each with a name */
#define JAVA_VTABLE_STUBS 0x6320656c62617476  /* "vtable c" */
#define JAVA_UPCALL_STUB 0x735f6c6c61637075   /* "upcall_s" */
#define JAVA_ADAPTERS 0x204932432f433249      /* "I2C/C2I " */

#define JAVA_BLOB_FIELD(walk, items, offset)                                                      \
	({                                                                                        \
		uint64_t index_ = ((walk)->runtime.java.block_header_size + (uint64_t)(offset)) / \
				  sizeof(*(walk)->java.items);                                    \
		OPAQUE(index_);                                                                   \
		(walk)->java.items[index_ % (JAVA_BLOB_SIZE / sizeof(*(walk)->java.items))];      \
	})

#define java_blob_word(walk, offset) JAVA_BLOB_FIELD(walk, blob_words, offset)
#define java_blob_int(walk, offset) ((int32_t)JAVA_BLOB_FIELD(walk, blob_halves, offset))
#define java_blob_short(walk, offset) JAVA_BLOB_FIELD(walk, blob_quarters, offset)

INLINE uint32_t java_major(const struct runtime_walk *walk)
{
	return walk->runtime.version >> 8;
}

INLINE bool java_is_code(const struct runtime_walk *walk, uint64_t address)
{
	return address - walk->java.vm.code_start < walk->java.vm.code_size;
}

INLINE bool java_is_interpreter(const struct runtime_walk *walk, uint64_t address)
{
	return address - walk->java.vm.interpreter_start < walk->java.vm.interpreter_size;
}

/* The caller of the frame that has its frame record at @record, and ends at @sp. */
WALKER int java_caller_from_record(walk_handle handle, uint64_t record, uint64_t sp)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	walk->java.caller.sp = sp;
	walk->java.caller.fp = stack_word(handle, walk, record);
	walk->java.caller.pc = arch_code_address(stack_word(handle, walk, record + 8));
	return 0;
}

/* The same for a frame that ends with its record, without a call if the buffer has that. */
INLINE void java_caller_take(walk_handle handle, struct runtime_walk *walk, uint64_t sp)
{
	const uint64_t words = WALK_STACK_BUFFER_SIZE / 8;
	struct java_walk *java = &walk->java;
	uint64_t offset = sp - 16 - walk->stack_buffer_start, index = offset / 8;

	if (offset % 8 || offset >= walk->stack_buffer_size ||
	    offset + 8 == walk->stack_buffer_size) {
		java_caller_from_record(handle, sp - 16, sp);
		return;
	}
	OPAQUE(index);
	java->caller.fp = walk->stack_buffer[index++ % words];
	OPAQUE(index);
	java->caller.pc = arch_code_address(walk->stack_buffer[index % words]);
	java->caller.sp = sp;
}

INLINE void java_caller_set(struct java_walk *java, uint64_t pc, uint64_t sp)
{
	java->caller =
		(struct java_frame){ .pc = arch_code_address(pc), .sp = sp, .fp = java->frame.fp };
}

/* Reads code heap number @index, and widens the bounds of the code cache to hold it. */
WALKER int java_heap_read(walk_handle handle, uint64_t index, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	struct java_heap *heap;
	struct java_vm *vm;
	uint64_t end;

	if (!walk)
		return 0;
	layout = &walk->runtime.java;
	vm = &walk->java.vm;
	OPAQUE(index);
	heap = &vm->heaps[index % JAVA_MAX_HEAPS];
	heap->size = 0;
	if (!address)
		return 0;
	heap->start = word_at(walk, address + layout->heap_start);
	heap->segment_map = word_at(walk, address + layout->heap_segment_map);
	heap->segment_bits = word_at(walk, address + layout->heap_segment_bits) & 15;
	end = word_at(walk, address + layout->heap_end);
	if (!heap->start || end - heap->start > JAVA_MAX_CODE_SIZE)
		return 0;
	heap->size = end - heap->start;
	if (vm->code_size && vm->code_start + vm->code_size > end)
		end = vm->code_start + vm->code_size;
	if (!vm->code_size || heap->start < vm->code_start)
		vm->code_start = heap->start;
	vm->code_size = end - vm->code_start;
	return 0;
}

WALKER int java_vm_read(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	uint64_t address, count;
	struct java_vm *vm;

	if (!walk)
		return 0;
	layout = &walk->runtime.java;
	vm = &walk->java.vm;
	vm->seed = vm->code_size = 0;
	address = walk->end.base + layout->heaps;
	count = 1;
	if (layout->array_items) {
		address = word_at(walk, address);
		count = (uint32_t)word_at(walk, address + layout->array_length);
		address = word_at(walk, address + layout->array_items);
	}
	for (uint64_t i = 0; i < JAVA_MAX_HEAPS; i++)
		java_heap_read(handle, i, i < count ? word_at(walk, address + 8 * i) : 0);

	address = word_at(walk, walk->end.base + walk->runtime.root);
	vm->interpreter_start = word_at(walk, address + layout->queue_start);
	vm->interpreter_size = (uint32_t)word_at(walk, address + layout->queue_size);
	vm->call_stub_return = word_at(walk, walk->end.base + layout->call_stub_return);
	vm->return_barrier =
		layout->return_barrier ? word_at(walk, walk->end.base + layout->return_barrier) : 0;
	if (vm->code_size > JAVA_MAX_CODE_SIZE ||
	    vm->interpreter_size > JAVA_MAX_INTERPRETER_SIZE ||
	    !java_is_code(walk, vm->interpreter_start) || !java_is_code(walk, vm->call_stub_return))
		vm->code_size = 0;
	return 0;
}

/* Sets walk->address to the blob that holds @pc, by the segment map of its heap. */
WALKER int java_blob_search(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_heap *heap;
	uint64_t index = 0;

	if (!walk)
		return false;
	for (uint64_t i = 1; i < JAVA_MAX_HEAPS; i++)
		if (pc - walk->java.vm.heaps[i].start < walk->java.vm.heaps[i].size)
			index = i;
	OPAQUE(index);
	heap = &walk->java.vm.heaps[index % JAVA_MAX_HEAPS];
	if (pc - heap->start >= heap->size)
		return false;
	walk->java.next = (pc - heap->start) >> (heap->segment_bits & 15);
	for (uint32_t i = 0; i < JAVA_MAX_SEGMENT_STEPS; i++) {
		if (!walk_read(walk, walk->object, 1, heap->segment_map + walk->java.next) ||
		    walk->object[0] == JAVA_FREE_SEGMENT || walk->object[0] > walk->java.next)
			return false;
		walk->java.next -= walk->object[0];
		if (!walk->object[0]) {
			walk->address = heap->start +
					(walk->java.next << (heap->segment_bits & 15)) +
					walk->runtime.java.block_header_size;
			return true;
		}
	}
	return false;
}

/* Reads the header of @blob. Returns whether that is in use and holds @pc. */
WALKER int java_blob_read(walk_handle handle, uint64_t blob, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	uint64_t block, size, is_used;
	struct java_walk *java;
	int64_t words;

	if (!walk)
		return false;
	layout = &walk->runtime.java;
	java = &walk->java;
	java->blob_size = 0;
	block = blob - layout->block_header_size;
	size = layout->block_header_size + layout->nmethod_size;
	OPAQUE(size);
	if (size > JAVA_BLOB_SIZE)
		return false;
	/* A small blob may be the last before a page that has not been touched. */
	if (!walk_read(walk, java->blob_bytes, size, block)) {
		size = TARGET_PAGE_SIZE - block % TARGET_PAGE_SIZE;
		OPAQUE(size);
		if (size > JAVA_BLOB_SIZE || !walk_read(walk, java->blob_bytes, size, block))
			return false;
	}
	is_used = layout->block_is_used;
	OPAQUE(is_used);
	size = (uint32_t)java_blob_int(walk, layout->blob_size);
	words = java_blob_int(walk, layout->blob_frame_size);
	if (java->blob_bytes[is_used % JAVA_BLOB_SIZE] != 1 || pc - blob >= size ||
	    words > (int64_t)JAVA_MAX_FRAME_SIZE / 8)
		return false;
	java->blob = blob;
	java->blob_size = size;
	java->frame_size = words > 0 ? 8 * words : 0;
	java->is_nmethod = java_blob_short(walk, layout->blob_header_size) == layout->nmethod_size;
	java->compile_id =
		java->is_nmethod ? (uint32_t)java_blob_int(walk, layout->nmethod_compile_id) : 0;
	return true;
}

/*
 * Loads the blob that holds @pc. A freed blob's header may stay intact while its end is reused, so
 * a hint holds only if its block is in use too.
 */
WALKER int java_blob_load(walk_handle handle, uint64_t pc)
{
	struct runtime_walk *walk = walk_of(handle);
	struct java_blob_hint *hint;
	struct java_walk *java;
	uint64_t hash, index;

	if (!walk)
		return false;
	java = &walk->java;
	if (pc - java->blob < java->blob_size)
		return true;
	hash = key_mix(walk->seed, pc / 64) * GOLDEN;
	index = hash >> 48;
	OPAQUE(index);
	hint = &java->hints[index % JAVA_BLOB_CACHE_SIZE];
	if (hint->tag == (uint32_t)(hash >> 16) && java_blob_read(handle, hint->blob, pc) &&
	    hint->identity == (uint32_t)(java->compile_id << 16 ^ java->blob_size))
		return true;
	java->blob_size = 0;
	if (!java_blob_search(handle, pc) || !java_blob_read(handle, walk->address, pc))
		return false;
	*hint = (struct java_blob_hint){ .blob = java->blob,
					 .tag = hash >> 16,
					 .identity = java->compile_id << 16 ^ java->blob_size };
	return true;
}

/* The address of a part of the blob that is loaded. */
INLINE uint64_t java_blob_part(const struct runtime_walk *walk, const struct java_blob_part *part)
{
	/* Without branches, which the verifier would follow in each combination. */
	uint64_t has_base = (int64_t) - (uint64_t)part->base >> 63;
	uint64_t has_offset = (int64_t) - (uint64_t)part->offset >> 63;
	uint64_t has_short = (int64_t) - (uint64_t)part->short_offset >> 63;

	OPAQUE(has_base);
	OPAQUE(has_offset);
	OPAQUE(has_short);
	return (java_blob_word(walk, part->base) & has_base) + (walk->java.blob & ~has_base) +
	       ((int64_t)java_blob_int(walk, part->offset) & has_offset) +
	       (java_blob_short(walk, part->short_offset) & has_short);
}

/* Whether java->caller can be a frame, by what that frame must hold. It may load another blob. */
WALKER int java_caller_fits(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct java_layout *layout;
	const struct java_frame *caller;
	uint64_t bytecode, method;

	if (!walk)
		return false;
	layout = &walk->runtime.java;
	caller = &walk->java.caller;
	if (!java_is_code(walk, caller->pc) || caller->sp % 8 ||
	    caller->sp + JAVA_MAX_FRAME_SIZE - walk->java.frame.sp > 2 * JAVA_MAX_FRAME_SIZE)
		return false;
	if (caller->pc != walk->java.vm.call_stub_return && !java_is_interpreter(walk, caller->pc))
		return caller->sp >= walk->java.frame.sp &&
		       java_blob_load(handle, caller->pc - 1) &&
		       (!walk->java.is_nmethod ||
			java_is_code(walk, arch_code_address(stack_word(
						   handle, walk,
						   caller->sp + walk->java.frame_size - 8))));
	if (caller->fp - walk->java.frame.sp > JAVA_MAX_FRAME_SIZE)
		return false;
	if (caller->pc == walk->java.vm.call_stub_return)
		return stack_word(handle, walk, caller->fp - layout->frame_wrapper) - caller->fp <
		       JAVA_MAX_FRAME_SIZE;
	/* A native method's frame may have no pointer to bytecode. */
	bytecode = stack_word(handle, walk, caller->fp - layout->frame_bytecode);
	method = word_at(walk, stack_word(handle, walk, caller->fp - JAVA_FRAME_METHOD) +
				       layout->method_const);
	return method &&
	       (!bytecode || bytecode - method < UINT16_MAX + (uint64_t)layout->const_size);
}
