#include "preload/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

/* The versions of glibc's symbols in the malloc family. */
#ifdef __x86_64__
#define MALLOC_VERSION "GLIBC_2.2.5"
#define ALIGNED_ALLOC_VERSION "GLIBC_2.16"
#else
#define MALLOC_VERSION "GLIBC_2.17"
#define ALIGNED_ALLOC_VERSION MALLOC_VERSION
#endif

/* musl lacks dlvsym(). */
#pragma weak dlvsym

struct next_optional next_optional;

/* libc_malloc_debug.so has no default versions, so programs bind to symbols that dlsym() skips. */
static bool needs_versions;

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

struct allocator next = {
	.malloc = first_malloc,
	.calloc = first_calloc,
	.realloc = first_realloc,
	.free = first_free,
};

static bool share_library(const void *first, const void *second)
{
	Dl_info first_info, second_info;

	return dladdr(first, &first_info) && dladdr(second, &second_info) &&
	       first_info.dli_fbase == second_info.dli_fbase;
}

static bool dlsym_skips_malloc(void)
{
	void *found = dlsym(RTLD_NEXT, "malloc");

	return dlvsym && dlvsym(RTLD_NEXT, "malloc", MALLOC_VERSION) != found &&
	       share_library(found, dlsym(RTLD_NEXT, "gnu_get_libc_version"));
}

static void *definition_find(const char *name, const char *version)
{
	return needs_versions ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
}

/* No lock is needed: creating a second thread allocates, so this has run by then. */
static void allocator_look_up(void)
{
	if (is_looking_up || next.malloc != first_malloc)
		return;
	is_looking_up = true;
	needs_versions = dlsym_skips_malloc();
	next = (struct allocator){ .malloc = definition_find("malloc", MALLOC_VERSION),
				   .calloc = definition_find("calloc", MALLOC_VERSION),
				   .realloc = definition_find("realloc", MALLOC_VERSION),
				   .free = definition_find("free", MALLOC_VERSION) };
	is_looking_up = false;
}

void *next_look_up(const char *name)
{
	int saved = errno;
	void *function;

	allocator_look_up();
	function = definition_find(name, MALLOC_VERSION);
	if (!function && needs_versions)
		function = definition_find(name, ALIGNED_ALLOC_VERSION) ?: dlsym(RTLD_NEXT, name);
	if (!function)
		dlerror();
	errno = saved;
	return function;
}

#define OPTIONAL_LOOK_UP(name) next_cached(&next_optional.name, #name);

void next_look_up_all(void)
{
	allocator_look_up();
	OPTIONAL_FUNCTIONS(OPTIONAL_LOOK_UP)
}

bool next_is_in_allocator(const void *function)
{
	return share_library(function, next.malloc);
}
