/*
 * Allocation that cannot fail. Every large structure is capped by a budget before it grows, so a
 * refusal from malloc means that the process cannot go on: it prints one line and exits.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include "base/macros.h"

#define _allocates_ __attribute__((returns_nonnull, warn_unused_result))

/* Has @handler called before such an exit. The thread that failed calls it. */
void alloc_on_failure(void (*handler)(void *context), void *context);

/* Returns @ptr, which a library has allocated, or exits if it is NULL. */
_allocates_ void *xchecked(void *ptr);

_allocates_ void *xcalloc(size_t count, size_t size);
_allocates_ void *xreallocarray(void *ptr, size_t count, size_t size);
_allocates_ void *xmemdup(const void *data, size_t size);
_allocates_ char *xstrdup(const char *text);
_allocates_ FILE *xopen_memstream(char **data, size_t *size);
_allocates_ FILE *xfopencookie(void *cookie, const char *mode, cookie_io_functions_t functions);
_allocates_ _printf_(1) char *xasprintf(const char *format, ...);
_allocates_ __attribute__((format(printf, 1, 0))) char *xvasprintf(const char *format,
								   va_list arguments);

/* A zeroed object of @type. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
