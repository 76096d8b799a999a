/* Restricts a child process that reads the history. */
#pragma once

#include <stdint.h>

/*
 * The process's first call. It gets the lowest priority and no capabilities, and dies with the
 * thread that started it. Returns nonzero on failure.
 */
int confine(const char *name, uint64_t memory_limit, uint64_t largest_output);
