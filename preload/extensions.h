/*
 * What an allocator may define beside the malloc family, on the same blocks: C++'s new and delete,
 * jemalloc's own functions, and later additions to C. None is exported.
 */
#pragma once

#include "preload/rebind.h"

#pragma GCC visibility push(hidden)

/* Adds the wrappers of those that the program's allocator has. */
void extensions_wrap(struct rebindings *rebindings);

/* Once those are bound, lets each wrapper count whose function does not call one that counts. */
void extensions_calibrate(void);

#pragma GCC visibility pop
