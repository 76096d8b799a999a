/* What the ways of unprepared.c and unprepared.cc share. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WAY __attribute__((noinline)) void

/* Counts a block. One that is not @kept is about to be freed. */
void *noted(void *block, size_t size, int kept);

/* Sleeps long enough that probes take a small part of the thread's time, whatever they cost. */
void rest(void);

__attribute__((weak)) WAY with_new(int count);
__attribute__((weak)) WAY throwing(int count);
__attribute__((weak)) WAY jumping(int count);
__attribute__((weak)) WAY switching(int count);

#ifdef __cplusplus
}
#endif
