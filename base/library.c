#include "base/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static _Noreturn void loading_fail(void)
{
	fprintf(stderr, "lsprofd: cannot load a library: %s; install it\n", dlerror());
	_exit(1);
}

void *library_open(const char *const *files)
{
	void *library = NULL;

	for (const char *const *file = files; *file && !library; file++)
		library = dlopen(*file, RTLD_NOW);
	/* Tried again so that the error names the first file, which is the one to install. */
	if (!library && !(library = dlopen(*files, RTLD_NOW)))
		loading_fail();
	return library;
}

void *library_find(void *library, const char *function)
{
	void *address = dlsym(library, function);

	if (!address)
		loading_fail();
	return address;
}
