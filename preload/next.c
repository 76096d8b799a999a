#include "preload/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

struct further further;

static void allocator_look_up(void);

/* Before glibc 2.34, dlsym() allocates, and does without if that fails. */
static bool is_looking_up;

static void *first_malloc(size_t size)
{
	allocator_look_up();
	return is_looking_up ? NULL : next.malloc(size);
}

static void *first_calloc(size_t count, size_t size)
{
	allocator_look_up();
	return is_looking_up ? NULL : next.calloc(count, size);
}

static void *first_realloc(void *block, size_t size)
{
	allocator_look_up();
	return is_looking_up ? NULL : next.realloc(block, size);
}

static void first_free(void *block)
{
	allocator_look_up();
	if (!is_looking_up)
		next.free(block);
}

struct allocator next = { first_malloc, first_calloc, first_realloc, first_free };

/* There is one thread still, since making another allocates. */
static void allocator_look_up(void)
{
	if (is_looking_up || next.malloc != first_malloc)
		return;
	is_looking_up = true;
	next = (struct allocator){ dlsym(RTLD_NEXT, "malloc"), dlsym(RTLD_NEXT, "calloc"),
				   dlsym(RTLD_NEXT, "realloc"), dlsym(RTLD_NEXT, "free") };
	is_looking_up = false;
}

void *next_look_up(const char *name)
{
	int saved = errno;
	void *function = dlsym(RTLD_NEXT, name);

	if (!function)
		dlerror();
	errno = saved;
	return function;
}

#define FURTHER_LOOK_UP(name) next_cached(&further.name, #name);

void next_look_up_all(void)
{
	allocator_look_up();
	FURTHER_FUNCTIONS(FURTHER_LOOK_UP)
}

bool next_is_allocators(const void *function)
{
	Dl_info its, mallocs;

	return dladdr(function, &its) && dladdr(next.malloc, &mallocs) &&
	       its.dli_fbase == mallocs.dli_fbase;
}
