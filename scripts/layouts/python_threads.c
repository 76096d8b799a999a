/* Prints the row of symbolize/threads/python/layouts.h for the headers that it is built with. */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if SINCE(11)
#include <internal/pycore_dict.h>
#endif

#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))

static void dict_print(void)
{
	OFFSET(dict_keys, PyDictObject, ma_keys);
	OFFSET(dict_values, PyDictObject, ma_values);
#if SINCE(11)
	OFFSET(keys_size, PyDictKeysObject, dk_log2_index_bytes);
	OFFSET(keys_kind, PyDictKeysObject, dk_kind);
	OFFSET(keys_count, PyDictKeysObject, dk_nentries);
	OFFSET(keys_indices, PyDictKeysObject, dk_indices);
	OFFSET(values_items, PyDictValues, values);
#else
	/* From Objects/dict-common.h, which is not installed. */
	NUMBER(keys_size, 8);
	NUMBER(keys_count, 32);
	NUMBER(keys_indices, 40);
#endif
#if SINCE(13)
	OFFSET(values_valid, PyDictValues, valid);
#endif
}

int main(void)
{
	printf("{ .version = RUNTIME_VERSION(%d, %d),", PY_MAJOR_VERSION, PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
	NUMBER(is_free_threaded, 1);
#endif
	NUMBER(header_size, sizeof(PyObject));
#if SINCE(13)
	OFFSET(listed_modules, _Py_DebugOffsets, interpreter_state.imports_modules);
#elif SINCE(12)
	OFFSET(interpreter_modules, PyInterpreterState, imports.modules);
#else
	OFFSET(interpreter_modules, PyInterpreterState, modules);
#endif
	dict_print();
	OFFSET(type_size, PyTypeObject, tp_basicsize);
	OFFSET(type_flags, PyTypeObject, tp_flags);
	OFFSET(type_dict_offset, PyTypeObject, tp_dictoffset);
	OFFSET(type_keys, PyHeapTypeObject, ht_cached_keys);
	puts(" },");
	return 0;
}
