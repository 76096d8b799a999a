/*
 * Libraries that are loaded at their first use. Those for HTTP bring thirty others, which would
 * slow every start and every fork of a reader, and take 3 MiB in the helper that never calls them.
 */
#pragma once

#include <pthread.h>

/* @files ends with NULL. Like the loader, these end the program if something is missing. */
void *library_open(const char *const *files);
void *library_find(void *library, const char *function);

/* A list of functions is a macro that calls X(prefix, name) for each. */
#define LIBRARY_FIELD(prefix, name) typeof(prefix##name) *(name);
#define LIBRARY_LOOK_UP(prefix, name) functions.name = library_find(library, #prefix #name);

/* Defines getter(), which any thread may call, for a struct of the same name. Once in a file. */
#define DEFINE_LIBRARY(getter, list, ...)                                            \
	static struct getter functions;                                              \
	static void functions_load(void)                                             \
	{                                                                            \
		void *library = library_open((const char *[]){ __VA_ARGS__, NULL }); \
		list(LIBRARY_LOOK_UP)                                                \
	}                                                                            \
	const struct getter *getter(void)                                            \
	{                                                                            \
		static pthread_once_t once = PTHREAD_ONCE_INIT;                      \
		pthread_once(&once, functions_load);                                 \
		return &functions;                                                   \
	}
