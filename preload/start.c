/* What the library does as it is loaded. */
#include <errno.h>
#include <stdlib.h>

#include "preload/extensions.h"
#include "preload/malloc.h"
#include "preload/next.h"
#include "preload/python.h"
#include "preload/seccomp.h"

/* These calls go through the loader, so they reach a malloc that comes before this library's. */
static bool malloc_is_interposed(void)
{
	void *(*volatile allocate)(size_t) = malloc;

	sampler_probe_begin();
	free(allocate(1));
	return sampler_probe_has_counted();
}

__attribute__((constructor)) static void start(void)
{
	struct rebindings rebindings = {};
	int saved = errno;
	bool is_bound, is_in_use;

	next_look_up_all();
	malloc_family_wrap(&rebindings);
	extensions_wrap(&rebindings);
	seccomp_wrap(&rebindings);
	/* An earlier constructor may have installed a filter, which need not allow mprotect. */
	is_bound = !sampler_is_disabled() && rebindings_apply(&rebindings);
	is_in_use = malloc_is_interposed();
	if (is_in_use)
		extensions_calibrate();
	sampler_start(is_in_use);
	/* Without the rebinding, blocks could be freed unseen and would seem to leak. */
	if (is_bound)
		python_use_malloc();
	else
		sampler_disable(HEAP_UNBOUND);
	errno = saved;
}
