/*
 * Libraries that are loaded at their first use. Those for HTTP bring thirty others, which would
 * slow every start and every fork of a reader, and take 3 MiB in the helper that never calls them.
 */
#pragma once

#include <pthread.h>

struct library {
	const char *name; /* what the user should install */
	void *handle;
	const char *error; /* the first failure, for the user */
};

/* @files ends with NULL. */
void library_open(struct library *library, const char *const *files);
void *library_find(struct library *library, const char *function);

/* Like the loader, it ends the program if there is an @error. */
void library_require(const char *error);

/* A list of functions is a macro that calls X(prefix, name) for each. */
#define LIBRARY_FIELD(prefix, name) typeof(prefix##name) *(name);
#define LIBRARY_LOOK_UP(prefix, name) functions.name = library_find(&library, #prefix #name);
#define LIBRARY_LINK(prefix, name) .name = prefix##name,

/*
 * Defines getter(), for a struct of the same name, and getter_load(), which returns an error or
 * NULL where getter() would end the program. Any thread may call them. Once in a file.
 */
#define DEFINE_LIBRARY(getter, list, title, ...)                               \
	static struct getter functions;                                        \
	static struct library library = { .name = (title) };                   \
	static void functions_load(void)                                       \
	{                                                                      \
		library_open(&library, (const char *[]){ __VA_ARGS__, NULL }); \
		list(LIBRARY_LOOK_UP)                                          \
	}                                                                      \
	const char *getter##_load(void)                                        \
	{                                                                      \
		static pthread_once_t once = PTHREAD_ONCE_INIT;                \
		pthread_once(&once, functions_load);                           \
		return library.error;                                          \
	}                                                                      \
	const struct getter *getter(void)                                      \
	{                                                                      \
		library_require(getter##_load());                              \
		return &functions;                                             \
	}
