#include "base/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"

static void error_note(struct library *library)
{
	library->error = xasprintf("cannot load %s (%s); install it", library->name, dlerror());
}

void library_open(struct library *library, const char *const *files)
{
	for (const char *const *file = files; *file && !library->handle; file++)
		library->handle = dlopen(*file, RTLD_NOW);
	/* Tried again so that the error names the first file, which is the one to install. */
	if (!library->handle && !(library->handle = dlopen(*files, RTLD_NOW)))
		error_note(library);
}

void *library_find(struct library *library, const char *function)
{
	void *address = library->error ? NULL : dlsym(library->handle, function);

	if (!address && !library->error)
		error_note(library);
	return address;
}

void library_require(const char *error)
{
	if (!error)
		return;
	fprintf(stderr, "lsprofd: %s\n", error);
	_exit(1);
}
