/*
 * What an allocator may define beside the malloc family, on the same blocks: C++'s new and delete,
 * jemalloc's own functions, and later additions to C. None is exported.
 */
#pragma once

#include "preload/rebind.h"

#pragma GCC visibility push(hidden)

/* Adds a wrapper for each of these functions that the program's allocator defines. */
void extensions_wrap(struct rebindings *rebindings);

/*
 * After rebinding, turns on counting in each wrapper whose function does not call a counting one.
 */
void extensions_calibrate(void);

#pragma GCC visibility pop
