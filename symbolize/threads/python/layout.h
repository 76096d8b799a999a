/* Where one build of CPython keeps modules, dictionaries and attributes. Offsets are in bytes. */
#pragma once

#include "base/cursor.h"
#include "symbolize/runtimes/runtime_facts.h"

struct __attribute__((may_alias)) python_thread_layout {
	uint32_t version; /* 0 if the build is unknown */
	uint16_t is_free_threaded;
	uint16_t header_size; /* of every object */
	uint16_t interpreter_modules;
	uint16_t listed_modules; /* from 3.13: where the build's table of offsets has that */
	uint16_t dict_keys, dict_values;
	uint16_t keys_size; /* the number of indices; from 3.11, the logarithm of their bytes */
	uint16_t keys_kind, keys_count, keys_indices;
	uint16_t values_items, values_valid;
	uint16_t type_size, type_flags, type_dict_offset, type_keys;
};

_Static_assert(sizeof(struct python_thread_layout) <= sizeof(struct thread_layout), "too large");

/* @table is the build's table of offsets for debuggers, if it has one. */
void python_thread_layout_learn(uint32_t version, bool is_free_threaded, struct cursor table,
				struct thread_layout *ret);
