#include <stdio.h>

#include "base/cleanup.h"
#include "bpf/runtimes/state.h"
#include "symbolize/runtimes/java_tables.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/variables.h"
#include "symbolize/threads/java/layout.h"

/*
 * The tables give offsets, but neither how an interpreted frame is laid out nor how debug data is
 * encoded. Those are known for Java 8 and for these versions.
 */
#define OLDEST_KNOWN 11
#define NEWEST_KNOWN 25

/* A variable that every HotSpot exports. */
#define TABLE_STRIDE "gHotSpotVMStructEntryArrayStride"

struct lookup {
	struct java_tables tables;
	bool has_failed;
};

static uint64_t variable_find(const struct lookup *lookup, const char *names)
{
	uint64_t address = java_tables_find(&lookup->tables, JAVA_FIELDS, names);

	return address == JAVA_MISSING ? 0 : address;
}

/* For a field that may come first, or another number that may be 0. */
static uint16_t number_need(struct lookup *lookup, enum java_table table, const char *names)
{
	uint64_t value = java_tables_find(&lookup->tables, table, names);

	lookup->has_failed |= value > UINT16_MAX;
	return value;
}

/* A constructor that has not been followed leaves zeros. */
static uint16_t field_need(struct lookup *lookup, const char *names)
{
	uint16_t offset = number_need(lookup, JAVA_FIELDS, names);

	lookup->has_failed |= !offset;
	return offset;
}

static uint16_t first_field_need(struct lookup *lookup, const char *names)
{
	return number_need(lookup, JAVA_FIELDS, names);
}

/* 0 if the build has none of them. */
static uint16_t field_find(struct lookup *lookup, const char *names)
{
	return java_tables_find(&lookup->tables, JAVA_FIELDS, names) == JAVA_MISSING ?
		       0 :
		       field_need(lookup, names);
}

static uint32_t variable_read(const struct elf_file *file, const struct lookup *lookup,
			      const char *name)
{
	uint64_t address = variable_find(lookup, name);
	struct cursor value = address ? elf_memory_at(file, address) : cursor_over(NULL, 0);

	return cursor_u32(&value);
}

/*
 * Old versions set their number only as they start. Java 8 alone has one code heap and keeps
 * methods outside the Java heap.
 */
static uint32_t version_find(const struct elf_file *file, const struct lookup *lookup,
			     struct runtime_facts *facts)
{
	uint32_t major = variable_read(file, lookup, "Abstract_VM_Version::_vm_major_version");

	if (variable_find(lookup, "CodeCache::_heap") && variable_find(lookup, "Method::_code")) {
		snprintf(facts->version, sizeof(facts->version), "8");
		return 8;
	}
	snprintf(facts->version, sizeof(facts->version), major ? "%u.%u.%u" : "of another version",
		 major, variable_read(file, lookup, "Abstract_VM_Version::_vm_minor_version"),
		 variable_read(file, lookup, "Abstract_VM_Version::_vm_security_version"));
	return major;
}

static void code_cache_learn(struct lookup *lookup, struct java_layout *layout)
{
	uint16_t memory = first_field_need(lookup, "CodeHeap::_memory");
	uint16_t low = field_need(lookup, "VirtualSpace::_low");

	layout->heaps = variable_find(lookup, "CodeCache::_heaps CodeCache::_heap");
	if (variable_find(lookup, "CodeCache::_heaps")) {
		layout->array_length = first_field_need(
			lookup, "GrowableArrayBase::_len GenericGrowableArray::_len");
		layout->array_items = field_need(lookup, "GrowableArray<int>::_data");
	}
	layout->heap_start = memory + low;
	layout->heap_end = memory + field_need(lookup, "VirtualSpace::_high_boundary");
	layout->heap_segment_map = field_need(lookup, "CodeHeap::_segmap") + low;
	layout->heap_segment_bits = field_need(lookup, "CodeHeap::_log2_segment_size");
	layout->block_header_size = number_need(lookup, JAVA_TYPES, "HeapBlock");
	layout->block_is_used = field_need(lookup, "HeapBlock::Header::_used");
	layout->queue_start = field_need(lookup, "StubQueue::_stub_buffer");
	layout->queue_size = field_need(lookup, "StubQueue::_buffer_limit");

	layout->blob_size = field_need(lookup, "CodeBlob::_size");
	layout->blob_header_size = field_need(lookup, "CodeBlob::_header_size");
	layout->blob_name = field_need(lookup, "CodeBlob::_name");
	layout->blob_frame_size = field_need(lookup, "CodeBlob::_frame_size");
	layout->blob_frame_complete = field_need(lookup, "CodeBlob::_frame_complete_offset");
	layout->upcall_anchor = field_find(lookup, "UpcallStub::_frame_data_offset");
}

/* A part that some versions have by a pointer, and others by an offset. */
static struct java_blob_part part_learn(struct lookup *lookup, const char *pointers,
					const char *offsets)
{
	uint16_t base = field_find(lookup, pointers);

	return (struct java_blob_part){ .base = base,
					.offset = base ? 0 : field_need(lookup, offsets) };
}

/* From Java 23 debug data is outside the code cache, and from 25 the metadata is too. */
static void nmethod_learn(struct lookup *lookup, struct java_layout *layout)
{
	uint16_t immutable = field_find(lookup, "nmethod::_immutable_data");
	uint16_t mutable = field_find(lookup, "CodeBlob::_mutable_data");

	layout->nmethod_size = number_need(lookup, JAVA_TYPES, "nmethod");
	layout->nmethod_method = field_need(lookup, "nmethod::_method CompiledMethod::_method");
	layout->nmethod_compile_id = field_need(lookup, "nmethod::_compile_id");
	layout->nmethod_original_pc = field_need(lookup, "nmethod::_orig_pc_offset");
	layout->code = part_learn(lookup, "CodeBlob::_code_begin", "CodeBlob::_code_offset");
	layout->deopt_handler =
		part_learn(lookup, "CompiledMethod::_deopt_handler_begin",
			   "nmethod::_deopt_handler_offset nmethod::_deoptimize_offset");
	layout->deopt_mh_handler =
		part_learn(lookup, "CompiledMethod::_deopt_mh_handler_begin",
			   "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset");
	layout->scopes = part_learn(lookup, "CompiledMethod::_scopes_data_begin",
				    "nmethod::_scopes_data_offset");
	layout->pcs.offset = field_need(lookup, "nmethod::_scopes_pcs_offset");
	if (immutable) {
		layout->pcs.base = layout->scopes.base = immutable;
		layout->pcs_end = layout->scopes;
	} else {
		layout->pcs_end.offset = field_need(lookup, "nmethod::_dependencies_offset");
	}
	if (mutable) {
		layout->metadata.base = mutable;
		layout->metadata.offset = field_need(lookup, "CodeBlob::_relocation_size");
	} else if (immutable) {
		layout->metadata.offset = field_need(lookup, "CodeBlob::_data_offset");
		layout->metadata.short_offset = field_need(lookup, "nmethod::_metadata_offset");
	} else {
		layout->metadata.offset = field_need(lookup, "nmethod::_metadata_offset");
	}
	lookup->has_failed |= layout->block_header_size + layout->nmethod_size > JAVA_BLOB_SIZE ||
			      number_need(lookup, JAVA_TYPES, "PcDesc") != 16 ||
			      field_need(lookup, "PcDesc::_scope_decode_offset") != 4;
}

static void method_learn(struct lookup *lookup, struct java_layout *layout)
{
	layout->method_const = field_need(lookup, "Method::_constMethod");
	layout->method_entry = field_need(lookup, "Method::_i2i_entry");
	layout->const_size = number_need(lookup, JAVA_TYPES, "ConstMethod");
	layout->const_words = field_need(lookup, "ConstMethod::_constMethod_size");
	layout->const_pool = field_need(lookup, "ConstMethod::_constants");
	layout->const_flags = field_need(lookup, "ConstMethod::_flags ConstMethod::_flags._flags");
	layout->const_code_size = field_need(lookup, "ConstMethod::_code_size");
	layout->const_name = field_need(lookup, "ConstMethod::_name_index");
	layout->has_lines_flag = number_need(
		lookup, JAVA_CONSTANTS,
		"ConstMethod::_has_linenumber_table ConstMethodFlags::_misc_has_linenumber_table");
	layout->pool_size = number_need(lookup, JAVA_TYPES, "ConstantPool");
	layout->pool_class = field_need(lookup, "ConstantPool::_pool_holder");
	layout->pool_file = field_find(lookup, "ConstantPool::_source_file_name_index");
	if (!layout->pool_file)
		layout->class_file = field_need(lookup, "InstanceKlass::_source_file_name_index");
	layout->class_name = field_need(lookup, "Klass::_name");
	layout->symbol_length = first_field_need(lookup, "Symbol::_length");
	layout->symbol_text = field_need(lookup, "Symbol::_body");
}

static void thread_learn(struct lookup *lookup, struct java_layout *layout)
{
	layout->thread_stack_base =
		field_need(lookup, "JavaThread::_stack_base Thread::_stack_base");
	layout->thread_stack_size =
		field_need(lookup, "JavaThread::_stack_size Thread::_stack_size");
	layout->thread_state = field_need(lookup, "JavaThread::_thread_state");
	layout->thread_anchor = field_need(lookup, "JavaThread::_anchor");
	layout->threads = variable_find(lookup, "ThreadsSMRSupport::_java_thread_list");
	if (layout->threads) {
		layout->list_length = field_need(lookup, "ThreadsList::_length");
		layout->list_threads = field_need(lookup, "ThreadsList::_threads");
	} else {
		layout->threads = variable_find(lookup, "Threads::_thread_list");
		layout->thread_next = field_need(lookup, "JavaThread::_next");
	}
	layout->anchor_sp = first_field_need(lookup, "JavaFrameAnchor::_last_Java_sp");
	layout->anchor_pc = field_need(lookup, "JavaFrameAnchor::_last_Java_pc");
	layout->anchor_fp = field_need(lookup, "JavaFrameAnchor::_last_Java_fp");
	layout->wrapper_anchor = field_need(lookup, "JavaCallWrapper::_anchor");
}

/* What the tables lack. Java 9 added the class's mirror to each frame, on arm64 with padding. */
static void rest_learn(const struct elf_file *file, uint32_t major, struct java_layout *layout)
{
	layout->frame_bytecode = major == 8 ? 56 : ARCH_HAS_LINK_REGISTER ? 72 : 64;
	layout->frame_wrapper = ARCH_HAS_LINK_REGISTER ? 64 : 48;
	layout->stubs = elf_variable(file, "_ZN12StubCodeDesc5_listE").address;
	layout->stub_begin = major == 8 ? 32 : 24;
}

static uint32_t symbol_find(const struct elf_file *file, const char *name)
{
	return elf_variable(file, name).address;
}

/* Chunks have had their field for the bottom since Java 23, and an update of 21. */
static void frozen_learn(const struct elf_file *file, const struct lookup *lookup, uint32_t major,
			 struct java_layout *layout)
{
	struct java_frozen_layout frozen = {
		.entry_return = symbol_find(file, "_ZN17ContinuationEntry10_return_pcE"),
		.is_compressed = symbol_find(file, "UseCompressedOops"),
		.heap_base = variable_find(
			lookup, "CompressedOops::_base CompressedOops::_narrow_oop._base"),
		.heap_shift = variable_find(
			lookup, "CompressedOops::_shift CompressedOops::_narrow_oop._shift"),
		.tail = symbol_find(file, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE"),
		.chunk_parent =
			symbol_find(file, "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE"),
		.chunk_top = symbol_find(file, "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE"),
		.chunk_bottom =
			symbol_find(file, "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE"),
		.chunk_stack = symbol_find(file, "_ZN23InstanceStackChunkKlass16_offset_of_stackE"),
	};

	layout->return_barrier = symbol_find(file, "_ZN12StubRoutines19_cont_returnBarrierE");
	if (major >= 21 && frozen.entry_return && frozen.is_compressed && frozen.heap_base &&
	    frozen.heap_shift && frozen.tail && frozen.chunk_parent && frozen.chunk_top &&
	    frozen.chunk_bottom && frozen.chunk_stack)
		layout->frozen = frozen;
}

bool java_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	struct runtime *runtime = &facts->runtime;
	struct java_layout layout = {};
	struct lookup lookup = {};
	uint32_t major;

	if (!variable_is_exported(file, TABLE_STRIDE, 8))
		return false;
	java_tables_read(file, &lookup.tables);
	major = version_find(file, &lookup, facts);
	runtime->version = RUNTIME_VERSION(major, 0);
	runtime->code = file->code.items[0].p_vaddr;
	runtime->root = variable_find(&lookup, "AbstractInterpreter::_code");
	layout.call_stub_return = variable_find(&lookup, "StubRoutines::_call_stub_return_address");
	code_cache_learn(&lookup, &layout);
	nmethod_learn(&lookup, &layout);
	method_learn(&lookup, &layout);
	thread_learn(&lookup, &layout);
	rest_learn(file, major, &layout);
	if (major >= JAVA_FIRST_WITH_CONTINUATIONS)
		frozen_learn(file, &lookup, major, &layout);
	java_thread_layout_learn(file, &lookup.tables, &facts->threads);
	java_tables_deinit(&lookup.tables);

	facts->is_known = (major == 8 || (major >= OLDEST_KNOWN && major <= NEWEST_KNOWN)) &&
			  !lookup.has_failed && runtime->root && layout.call_stub_return &&
			  layout.heaps && layout.threads;
	if (facts->is_known)
		runtime->java = layout;
	return true;
}
