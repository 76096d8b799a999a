/* Prints the row of symbolize/runtimes/python_layouts.h for the headers that it is built with. */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if SINCE(14)
#include <internal/pycore_interpframe.h>
#elif SINCE(11)
#include <internal/pycore_frame.h>
#endif

#ifdef Py_GIL_DISABLED
#define IS_FREE_THREADED 1
#else
#define IS_FREE_THREADED 0
#endif

#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))

/* From 3.13 a build says its own offsets, and the row says where. */
#if SINCE(13)
#define LISTED(name, type, field, listed) \
	printf(" ." #name " = LISTED(%zu),", offsetof(_Py_DebugOffsets, listed))
#else
#define LISTED(name, type, field, listed) OFFSET(name, type, field)
#endif

static void threads_print(void)
{
	LISTED(runtime_interpreters, _PyRuntimeState, interpreters.head,
	       runtime_state.interpreters_head);
	LISTED(interpreter_next, PyInterpreterState, next, interpreter_state.next);
#if SINCE(11)
	LISTED(interpreter_threads, PyInterpreterState, threads.head,
	       interpreter_state.threads_head);
#else
	OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
#endif
	LISTED(thread_next, PyThreadState, next, thread_state.next);
	LISTED(thread_id, PyThreadState, thread_id, thread_state.thread_id);
#if SINCE(10) && !SINCE(13)
	OFFSET(thread_c_frame, PyThreadState, cframe);
#endif
#if SINCE(11) && !SINCE(13)
	OFFSET(c_frame_frame, _PyCFrame, current_frame);
	OFFSET(c_frame_previous, _PyCFrame, previous);
#else
	LISTED(thread_frame, PyThreadState, frame, thread_state.current_frame);
#endif
#if SINCE(15)
	LISTED(thread_base_frame, , , thread_state.base_frame);
#endif
}

static void frames_print(void)
{
#if SINCE(11)
	LISTED(frame_previous, _PyInterpreterFrame, previous, interpreter_frame.previous);
	LISTED(frame_code, _PyInterpreterFrame, f_code, interpreter_frame.executable);
	LISTED(frame_instruction, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
	LISTED(frame_owner, _PyInterpreterFrame, owner, interpreter_frame.owner);
#else
	OFFSET(frame_previous, PyFrameObject, f_back);
	OFFSET(frame_code, PyFrameObject, f_code);
	OFFSET(frame_instruction, PyFrameObject, f_lasti);
	NUMBER(frame_instruction_unit, SINCE(10) ? 2 : 1);
#endif
#if SINCE(14)
	NUMBER(first_native_owner, FRAME_OWNED_BY_INTERPRETER);
#elif SINCE(12)
	NUMBER(first_native_owner, FRAME_OWNED_BY_CSTACK);
#endif
#if SINCE(14) && IS_FREE_THREADED
	LISTED(frame_bytecode_index, , , interpreter_frame.tlbc_index);
	LISTED(code_bytecodes, , , code_object.co_tlbc);
	OFFSET(bytecodes_entries, _PyCodeArray, entries);
#endif
}

static void code_print(void)
{
	LISTED(code_file, PyCodeObject, co_filename, code_object.filename);
	LISTED(code_first_line, PyCodeObject, co_firstlineno, code_object.firstlineno);
#if SINCE(10)
	LISTED(code_lines, PyCodeObject, co_linetable, code_object.linetable);
#else
	OFFSET(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(11)
	LISTED(code_name, PyCodeObject, co_qualname, code_object.qualname);
	LISTED(code_bytecode, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
	OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
#else
	OFFSET(code_name, PyCodeObject, co_name);
#endif
#if SINCE(12)
	OFFSET(code_version, PyCodeObject, co_version);
#endif
}

static void objects_print(void)
{
	PyASCIIObject string = {};
	uint32_t state;

	LISTED(object_type, PyObject, ob_type, pyobject.ob_type);
	LISTED(object_size, PyVarObject, ob_size, bytes_object.ob_size);
	LISTED(type_name, PyTypeObject, tp_name, type_object.tp_name);
	LISTED(bytes_data, PyBytesObject, ob_sval, bytes_object.ob_sval);
	LISTED(string_length, PyASCIIObject, length, unicode_object.length);
	LISTED(string_state, PyASCIIObject, state, unicode_object.state);
	NUMBER(string_ascii_data, sizeof(PyASCIIObject));
	NUMBER(string_compact_data, sizeof(PyCompactUnicodeObject));
	string.state.kind = string.state.compact = string.state.ascii = 1;
	memcpy(&state, &string.state, sizeof(state));
	if (state >> __builtin_ctz(state) != 0x19)
		abort();
	NUMBER(string_kind_shift, __builtin_ctz(state));
}

int main(void)
{
	printf("{ .version = RUNTIME_VERSION(%d, %d),", PY_MAJOR_VERSION, PY_MINOR_VERSION);
#if SINCE(13)
	NUMBER(is_free_threaded, IS_FREE_THREADED);
	printf(" .code_size = { %zu, %zu },", offsetof(_Py_DebugOffsets, code_object.size),
	       sizeof(PyCodeObject));
#endif
	printf(" .layout = { .frames = %s,", SINCE(12) ? "PYTHON_ENTRY_FRAMES" :
					     SINCE(11) ? "PYTHON_C_FRAMES" :
							 "PYTHON_FRAME_OBJECTS");
	threads_print();
	frames_print();
	code_print();
	objects_print();
	puts(" } },");
	return 0;
}
