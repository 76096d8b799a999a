/* Where one build of CPython keeps things. Offsets are in bytes; 0 stands for a field it lacks. */
#pragma once

#include <stdint.h>

/* How a thread's frames are linked, and what ties them to its native stack. */
enum python_frames {
	PYTHON_FRAME_OBJECTS, /* up to 3.10: each has a native call of its own */
	PYTHON_C_FRAMES,      /* 3.11: each native call has a _PyCFrame on the native stack */
	PYTHON_ENTRY_FRAMES,  /* later: each native call links in a frame that is on that stack */
};

#define PYTHON_LAYOUT(X)                                                             \
	X(frames) /* enum python_frames */                                           \
	X(runtime_interpreters)                                                      \
	X(interpreter_next)                                                          \
	X(interpreter_threads)                                                       \
	X(thread_next)                                                               \
	X(thread_id)                                                                 \
	X(thread_frame)                                                              \
	X(thread_base_frame) /* ends each chain from 3.15, and is in no call */      \
	X(thread_c_frame)                                                            \
	X(c_frame_frame)                                                             \
	X(c_frame_previous)                                                          \
	X(frame_previous)                                                            \
	X(frame_code)                                                                \
	X(frame_instruction)                                                         \
	X(frame_instruction_unit) /* bytes, where that is a number and no pointer */ \
	X(frame_owner)                                                               \
	X(frame_bytecode_index)                                                      \
	X(first_native_owner)                                                        \
	X(object_type)                                                               \
	X(object_size)                                                               \
	X(type_name)                                                                 \
	X(code_name)                                                                 \
	X(code_file)                                                                 \
	X(code_first_line)                                                           \
	X(code_lines)                                                                \
	X(code_version)                                                              \
	X(code_first_traceable)                                                      \
	X(code_bytecode)                                                             \
	X(code_bytecodes) /* each thread has its own, without the GIL */             \
	X(bytecodes_entries)                                                         \
	X(bytes_data)                                                                \
	X(string_length)                                                             \
	X(string_state)                                                              \
	X(string_kind_shift) /* in the state; "compact" and "ascii" follow */        \
	X(string_ascii_data)                                                         \
	X(string_compact_data) /* of one that is not compact, the pointer to it */

#define LAYOUT_FIELD(name) uint16_t name;

struct python_layout {
	PYTHON_LAYOUT(LAYOUT_FIELD)
};
