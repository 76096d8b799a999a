#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*failure_handler)(void *context);
static void *failure_context;

void alloc_on_failure(void (*handler)(void *context), void *context)
{
	failure_handler = handler;
	failure_context = context;
}

void *xchecked(void *ptr)
{
	if (!ptr) {
		if (failure_handler)
			failure_handler(failure_context);
		fputs("lsprofd: out of memory; raise the process's memory limit\n", stderr);
		_exit(1);
	}
	return ptr;
}

/*
 * Before glibc 2.41, calloc() bypasses the thread's cache. A compiler turns malloc() and memset()
 * back into calloc().
 */
void *xcalloc(size_t count, size_t size)
{
	void *memory;

	if (count != 1 || size > KIB)
		return xchecked(calloc(MAX(count, 1), MAX(size, 1)));
	memory = xchecked(malloc(MAX(size, 1)));
	explicit_bzero(memory, size);
	return memory;
}

void *xreallocarray(void *ptr, size_t count, size_t size)
{
	return xchecked(reallocarray(ptr, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xreallocarray(NULL, 1, size);

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return xmemdup(text, strlen(text) + 1);
}

char *xvasprintf(const char *format, va_list arguments)
{
	char *text;

	return xchecked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	return text;
}

FILE *xopen_memstream(char **data, size_t *size)
{
	return xchecked(open_memstream(data, size));
}

FILE *xfopencookie(void *cookie, const char *mode, cookie_io_functions_t functions)
{
	return xchecked(fopencookie(cookie, mode, functions));
}
