/* The allocator that the program would have had without this library. */
#pragma once

#include "preload/sampler.h"

#pragma GCC visibility push(hidden)

/* Each starts as a stub that looks up the real functions. */
struct allocator {
	void *(*malloc)(size_t size);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	void (*free)(void *block);
};

extern struct allocator next;

#define BASIC_FUNCTIONS(X) X(malloc) X(calloc) X(realloc) X(free)
#define ALIGNING_FUNCTIONS(X) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)
#define OPTIONAL_FUNCTIONS(X) ALIGNING_FUNCTIONS(X) X(prctl) X(syscall)

#define OPTIONAL_FIELD(name) void *(name);

/*
 * The functions that an allocator or a libc may lack. Each is NULL until it is looked up, and
 * NEXT_MISSING if there is none.
 */
struct next_optional {
	OPTIONAL_FUNCTIONS(OPTIONAL_FIELD)
};

#define NEXT_MISSING ((void *)1)

extern struct next_optional next_optional;

/* Later calls may come from a signal handler or under a lock, where dlsym() is not safe. */
void next_look_up_all(void);

/* The next definition of @name, or NULL. */
void *next_look_up(const char *name);

static inline void *next_cached(void **cache, const char *name)
{
	void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (!LIKELY(function))
		__atomic_store_n(cache, function = next_look_up(name) ?: NEXT_MISSING,
				 __ATOMIC_RELAXED);
	return function == NEXT_MISSING ? NULL : function;
}

/* Whether @function is in the same library as the next malloc. */
bool next_is_in_allocator(const void *function);

#define NEXT(name) ((typeof(&(name)))next_cached(&next_optional.name, #name))

#pragma GCC visibility pop
