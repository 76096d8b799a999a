/* Prints the row of symbolize/runtimes/ruby_layouts.h for the headers that it is built with. */
#include "vm_core.h"

#include "id.h"
#include "internal/class.h"
#include "internal/imemo.h"
#include "iseq.h"
#include "ruby/version.h"

#include "bpf/abi/ruby_layout.h"

#define SINCE(major, minor) \
	(RUBY_API_VERSION_MAJOR * 100 + RUBY_API_VERSION_MINOR >= (major)*100 + (minor))

#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours)
#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))

SAME(CRUBY_TYPE_MASK, RUBY_T_MASK);
SAME(CRUBY_CLASS, RUBY_T_CLASS);
SAME(CRUBY_MODULE, RUBY_T_MODULE);
SAME(CRUBY_STRING, RUBY_T_STRING);
SAME(CRUBY_ARRAY, RUBY_T_ARRAY);
SAME(CRUBY_MEMO, RUBY_T_IMEMO);
SAME(CRUBY_MEMO_SHIFT, RUBY_FL_USHIFT);
SAME(CRUBY_MEMO_MASK, IMEMO_MASK);
SAME(CRUBY_MEMO_VARIABLES, imemo_svar);
SAME(CRUBY_MEMO_METHOD, imemo_ment);
SAME(CRUBY_MEMO_CODE, imemo_iseq);
SAME(CRUBY_STRING_IS_OUTSIDE, RSTRING_NOEMBED);
SAME(CRUBY_STRING_POINTER, offsetof(struct RString, as.heap.ptr));
SAME(CRUBY_ARRAY_IS_INSIDE, RARRAY_EMBED_FLAG);
SAME(CRUBY_ARRAY_LENGTH, offsetof(struct RArray, as.heap.len));
SAME(CRUBY_ARRAY_ITEMS, offsetof(struct RArray, as.ary));
SAME(CRUBY_ARRAY_POINTER, offsetof(struct RArray, as.heap.ptr));
SAME(CRUBY_ARRAY_LENGTH_SHIFT, RARRAY_EMBED_LEN_SHIFT);
SAME(CRUBY_FRAME_KIND, VM_FRAME_MAGIC_MASK);
SAME(CRUBY_FRAME_METHOD, VM_FRAME_MAGIC_METHOD);
SAME(CRUBY_FRAME_TOP, VM_FRAME_MAGIC_TOP);
SAME(CRUBY_FRAME_C_FUNCTION, VM_FRAME_MAGIC_CFUNC);
SAME(CRUBY_FRAME_C_BLOCK, VM_FRAME_MAGIC_IFUNC);
SAME(CRUBY_FRAME_RESCUE, VM_FRAME_MAGIC_RESCUE);
SAME(CRUBY_FRAME_DUMMY, VM_FRAME_MAGIC_DUMMY);
SAME(CRUBY_FRAME_FINISH, VM_FRAME_FLAG_FINISH);
SAME(CRUBY_SCOPE_IS_LOCAL, VM_ENV_FLAG_LOCAL);
SAME(CRUBY_DEFINITION_FUNCTION, offsetof(rb_method_definition_t, body.cfunc.func));
SAME(CRUBY_DEFINITION_SIZE, offsetof(rb_method_definition_t, method_serial) + 8);
SAME(CRUBY_CODE_METHOD, ISEQ_TYPE_METHOD);
SAME(CRUBY_CODE_BLOCK, ISEQ_TYPE_BLOCK);
SAME(CRUBY_CODE_RESCUE, ISEQ_TYPE_RESCUE);
SAME(CRUBY_CODE_EVAL, ISEQ_TYPE_EVAL);
SAME(CRUBY_PARENT_BEFORE_LOCAL, offsetof(struct rb_iseq_constant_body, local_iseq) -
					offsetof(struct rb_iseq_constant_body, parent_iseq));
SAME(CRUBY_ID_SHIFT, RUBY_ID_SCOPE_SHIFT);
SAME(CRUBY_LINE_ENTRY_SIZE, sizeof(struct iseq_insn_info_entry));
SAME(0, offsetof(struct iseq_insn_info_entry, line_no));
SAME(-2, VM_ENV_DATA_INDEX_ME_CREF);
SAME(-1, VM_ENV_DATA_INDEX_SPECVAL);
#if SINCE(3, 3)
SAME(CRUBY_STRING_LENGTH, offsetof(struct RString, len));
#else
SAME(CRUBY_STRING_LENGTH, offsetof(struct RString, as.heap.len));
#endif

static void frames_print(void)
{
	OFFSET(context_stack, rb_execution_context_t, vm_stack);
	OFFSET(context_stack_size, rb_execution_context_t, vm_stack_size);
	OFFSET(context_frame, rb_execution_context_t, cfp);
	OFFSET(context_thread, rb_execution_context_t, thread_ptr);
	OFFSET(context_native_start, rb_execution_context_t, machine.stack_start);
	OFFSET(context_native_size, rb_execution_context_t, machine.stack_maxsize);
	OFFSET(thread_context, rb_thread_t, ec);
	OFFSET(thread_vm, rb_thread_t, vm);
	OFFSET(thread_unlocked, rb_thread_t, blocking_region_buffer);
	NUMBER(frame_size, sizeof(rb_control_frame_t));
	OFFSET(frame_instruction, rb_control_frame_t, pc);
	OFFSET(frame_code, rb_control_frame_t, iseq);
	OFFSET(frame_scope, rb_control_frame_t, ep);
	OFFSET(variables_method, struct vm_svar, cref_or_me);
	OFFSET(method_definition, rb_callable_method_entry_t, def);
	OFFSET(method_owner, rb_callable_method_entry_t, owner);
	OFFSET(definition_id, rb_method_definition_t, original_id);
	OFFSET(definition_serial, rb_method_definition_t, method_serial);
}

static void code_print(void)
{
	typedef struct rb_iseq_constant_body body;

	OFFSET(code_body, rb_iseq_t, body);
	OFFSET(body_type, body, type);
	OFFSET(body_size, body, iseq_size);
	OFFSET(body_instructions, body, iseq_encoded);
	OFFSET(body_path, body, location.pathobj);
	OFFSET(body_label, body, location.label);
	OFFSET(body_base_label, body, location.base_label);
	OFFSET(body_first_line, body, location.first_lineno);
	NUMBER(first_line_shift, sizeof(((body *)0)->location.first_lineno) == sizeof(VALUE));
	OFFSET(body_lines, body, insns_info.body);
	OFFSET(body_line_count, body, insns_info.size);
	OFFSET(body_line_index, body, insns_info.succ_index_table);
	OFFSET(body_local_code, body, local_iseq);
}

static void objects_print(void)
{
	OFFSET(string_inside, struct RString, as.embed.ary);
	NUMBER(array_length_mask, RARRAY_EMBED_LEN_MASK >> RARRAY_EMBED_LEN_SHIFT);
	NUMBER(singleton_flag, RUBY_FL_SINGLETON);
	NUMBER(last_operator_id, tLAST_OP_ID);
	NUMBER(first_symbols_word, tNEXT_ID - !SINCE(4, 0));
#if SINCE(3, 3)
	OFFSET(class_path, struct RClass_and_rb_classext_t, classext.classpath);
	OFFSET(class_attached, struct RClass_and_rb_classext_t,
	       classext.as.singleton_class.attached_object);
#elif SINCE(3, 2)
	NUMBER(attached_id, id__attached__);
	NUMBER(class_variables, sizeof(struct RClass) + offsetof(rb_classext_t, iv_ptr));
	OFFSET(vm_shapes, rb_vm_t, shape_list);
	NUMBER(shape_size, sizeof(rb_shape_t));
	OFFSET(shape_id, rb_shape_t, edge_name);
	OFFSET(shape_count, rb_shape_t, next_iv_index);
	OFFSET(shape_parent, rb_shape_t, parent_id);
#else
	SAME(CRUBY_STRING_LENGTH_SHIFT, RSTRING_EMBED_LEN_SHIFT);
	NUMBER(string_length_mask, RSTRING_EMBED_LEN_MASK >> RSTRING_EMBED_LEN_SHIFT);
	NUMBER(attached_id, id__attached__);
	OFFSET(class_extension, struct RClass, ptr);
	OFFSET(extension_table, rb_classext_t, iv_tbl);
	OFFSET(table_entries, st_table, entries);
	OFFSET(table_bound, st_table, entries_bound);
#endif
}

int main(void)
{
	printf("{ .version = RUNTIME_VERSION(%d, %d), .layout = {", RUBY_API_VERSION_MAJOR,
	       RUBY_API_VERSION_MINOR);
	frames_print();
	code_print();
	objects_print();
	puts(" } },");
	return 0;
}
