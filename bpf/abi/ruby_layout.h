/* Where one version of CRuby keeps things. Offsets are in bytes; 0 stands for a field it lacks. */
#pragma once

#include <stdint.h>

/* The same in each version, as scripts/layouts/ruby.c asserts. */
enum {
	CRUBY_TYPE_MASK = 0x1f,
	CRUBY_CLASS = 0x02,
	CRUBY_MODULE = 0x03,
	CRUBY_STRING = 0x05,
	CRUBY_ARRAY = 0x07,
	CRUBY_MEMO = 0x1a,

	CRUBY_MEMO_SHIFT = 12,
	CRUBY_MEMO_MASK = 0x0f,
	CRUBY_MEMO_VARIABLES = 2,
	CRUBY_MEMO_METHOD = 6,
	CRUBY_MEMO_CODE = 7,

	CRUBY_STRING_IS_OUTSIDE = 0x2000,
	CRUBY_STRING_LENGTH = 16,
	CRUBY_STRING_POINTER = 24,
	CRUBY_STRING_LENGTH_SHIFT = 14,
	CRUBY_ARRAY_IS_INSIDE = 0x2000,
	CRUBY_ARRAY_LENGTH = 16,
	CRUBY_ARRAY_ITEMS = 16,
	CRUBY_ARRAY_POINTER = 32,
	CRUBY_ARRAY_LENGTH_SHIFT = 15,

	CRUBY_FRAME_KIND = 0x7fff0001,
	CRUBY_FRAME_METHOD = 0x11110001,
	CRUBY_FRAME_TOP = 0x44440001,
	CRUBY_FRAME_C_FUNCTION = 0x55550001,
	CRUBY_FRAME_C_BLOCK = 0x66660001,
	CRUBY_FRAME_RESCUE = 0x78880001,
	CRUBY_FRAME_DUMMY = 0x79990001,
	CRUBY_FRAME_FINISH = 0x20,
	CRUBY_SCOPE_IS_LOCAL = 0x02,

	CRUBY_DEFINITION_FUNCTION = 8,
	CRUBY_DEFINITION_SIZE = 48,
	CRUBY_CODE_METHOD = 1,
	CRUBY_CODE_BLOCK = 2,
	CRUBY_CODE_RESCUE = 4, /* ensure is between these two */
	CRUBY_CODE_EVAL = 6,
	CRUBY_PARENT_BEFORE_LOCAL = 8,
	CRUBY_ID_SHIFT = 4,
	CRUBY_LINE_ENTRY_SIZE = 12,
};

/* These are private to symbol.c and iseq.c, so no header can confirm them. */
enum {
	CRUBY_SYMBOLS_NAMES = 16,
	CRUBY_NAMES_PER_ARRAY = 512,

	/* The index from instructions to lines: a head for the first words, and then blocks. */
	CRUBY_INDEX_HEAD_WORDS = 54,
	CRUBY_INDEX_HEAD_SIZE = 48,
	CRUBY_INDEX_BLOCK_WORDS = 512,
	CRUBY_INDEX_BLOCK_SIZE = 80,
};

#define CRUBY_LAYOUT(X)                                                           \
	X(context_stack)                                                          \
	X(context_stack_size)                                                     \
	X(context_frame)                                                          \
	X(context_thread)                                                         \
	X(context_native_start)                                                   \
	X(context_native_size)                                                    \
	X(thread_context)                                                         \
	X(thread_vm)                                                              \
	X(thread_unlocked) /* set while it runs without the global lock */        \
	X(frame_size)                                                             \
	X(frame_instruction)                                                      \
	X(frame_code)                                                             \
	X(frame_scope)                                                            \
	X(variables_method)                                                       \
	X(method_definition)                                                      \
	X(method_owner)                                                           \
	X(definition_id)                                                          \
	X(definition_serial)                                                      \
	X(code_body)                                                              \
	X(body_type)                                                              \
	X(body_size)                                                              \
	X(body_instructions)                                                      \
	X(body_path)                                                              \
	X(body_label)                                                             \
	X(body_base_label)                                                        \
	X(body_first_line)                                                        \
	X(first_line_shift) /* 1 where it is a tagged integer */                  \
	X(body_lines)                                                             \
	X(body_line_count)                                                        \
	X(body_line_index)                                                        \
	X(body_local_code)                                                        \
	X(string_inside)                                                          \
	X(string_length_mask) /* where a short one's length is in its flags */    \
	X(array_length_mask)                                                      \
	X(singleton_flag)                                                         \
	X(class_path) /* from 3.3; before, both are instance variables */         \
	X(class_attached)                                                         \
	X(attached_id)                                                            \
	X(class_extension) /* 3.1: instance variables are in a table */           \
	X(extension_table)                                                        \
	X(table_entries)                                                          \
	X(table_bound)                                                            \
	X(class_variables) /* 3.2: they are in an array that a shape describes */ \
	X(vm_shapes)                                                              \
	X(shape_size)                                                             \
	X(shape_id)                                                               \
	X(shape_count)                                                            \
	X(shape_parent)                                                           \
	X(last_operator_id)                                                       \
	X(first_symbols_word) /* what the symbol table begins with in the file */ \
	X(vm_heap)	      /* these three are read from the file's code */     \
	X(heap_flags)                                                             \
	X(collecting_bit)

#define LAYOUT_FIELD(name) uint16_t name;

struct ruby_layout {
	CRUBY_LAYOUT(LAYOUT_FIELD)
};
