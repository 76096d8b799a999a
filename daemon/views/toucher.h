/*
 * Which function a memory profile's table charges. The leaf is mostly memset() or an interpreter's
 * allocator, which says nothing of the program.
 */
#pragma once

#include "proto/profile/functions.h"

/*
 * The place in @stack, which is from the leaf, of the innermost interpreted function; or else of
 * the innermost outside the C and C++ libraries, the loader and allocators; or else 0.
 */
size_t toucher_find(const struct function_table *table, const struct u32_vector *stack);
