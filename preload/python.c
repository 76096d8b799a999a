#include "preload/python.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "bpf/abi/heap_notice.h"

/* PyMemAllocatorDomain. */
enum domain {
	DOMAIN_RAW,
	DOMAIN_MEMORY,
	DOMAIN_OBJECT,
};

/* PyMemAllocatorEx: a context and its functions. */
struct python_allocator {
	void *words[8];
};

typedef void allocator_access(enum domain domain, struct python_allocator *allocator);

static void *symbol_find(const char *name)
{
	void *symbol = dlsym(RTLD_DEFAULT, name);

	if (!symbol)
		dlerror();
	return symbol;
}

/*
 * PYTHONMALLOC=malloc does the same, but is ignored under -I and -E, and stops a free-threaded
 * build from starting, since its collector needs its own allocator. That variable still overrides
 * this.
 */
void python_use_malloc(void)
{
	const char *setting = getenv(HEAP_PYTHON_VARIABLE);
	allocator_access *get, *set;
	struct python_allocator raw;
	int (*has_started)(void);

	if (!setting || *setting != '1')
		return;
	has_started = symbol_find("Py_IsInitialized");
	if (!has_started || has_started() || symbol_find("_Py_DecRefShared"))
		return;
	get = symbol_find("PyMem_GetAllocator");
	set = symbol_find("PyMem_SetAllocator");
	if (!get || !set)
		return;
	get(DOMAIN_RAW, &raw);
	set(DOMAIN_MEMORY, &raw);
	set(DOMAIN_OBJECT, &raw);
}
