/* The malloc family. Each function tail-calls the next allocator's, unless a sample may be due. */
#include "preload/malloc.h"

#include <malloc.h>
#include <stdlib.h>

#include "preload/next.h"

static SLOW_PATH void *malloc_slow(size_t size)
{
	return sampler_record(next.malloc(size), sampler_weigh(size));
}

EXPORTED void *malloc(size_t size)
{
	return sampler_skips(size) ? next.malloc(size) : malloc_slow(size);
}

static SLOW_PATH void *calloc_slow(size_t count, size_t size)
{
	return sampler_record(next.calloc(count, size), sampler_weigh(count * size));
}

/* If the product overflows, the call fails and is no sample. */
EXPORTED void *calloc(size_t count, size_t size)
{
	return sampler_skips(count * size) ? next.calloc(count, size) : calloc_slow(count, size);
}

static SLOW_PATH void free_slow(void *block)
{
	sampler_record_free(sampler_untrack(block));
	next.free(block);
}

EXPORTED void free(void *block)
{
	if (table_may_hold(block))
		free_slow(block);
	else
		next.free(block);
}

static SLOW_PATH void *realloc_slow(void *block, size_t size)
{
	struct sampled_block old = sampler_untrack(block);

	return sampler_record_realloc(block, old, next.realloc(block, size), size);
}

EXPORTED void *realloc(void *block, size_t size)
{
	return !table_may_hold(block) && sampler_skips(size) ? next.realloc(block, size) :
							       realloc_slow(block, size);
}

EXPORTED int posix_memalign(void **ret, size_t alignment, size_t size)
{
	int err = NEXT(posix_memalign)(ret, alignment, size);

	if (!err)
		sampler_record(*ret, sampler_count(size));
	return err;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	void *block = NEXT(aligned_alloc)(alignment, size);

	return sampler_record(block, sampler_count(size));
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
	void *block = NEXT(memalign)(alignment, size);

	return sampler_record(block, sampler_count(size));
}

EXPORTED void *valloc(size_t size)
{
	void *block = NEXT(valloc)(size);

	return sampler_record(block, sampler_count(size));
}

EXPORTED void *pvalloc(size_t size)
{
	void *block = NEXT(pvalloc)(size);

	return sampler_record(block, sampler_count(size));
}

#define WRAP_ALIGNING(function)                                                    \
	rebindings_add(rebindings, (struct rebinding){ .name = #function,          \
						       .original = NEXT(function), \
						       .wrapper = function##_wrapper });

BASIC_FUNCTIONS(DEFINE_ALIAS)
ALIGNING_FUNCTIONS(DEFINE_ALIAS)

void malloc_family_wrap(struct rebindings *rebindings)
{
	rebindings_add(rebindings, (struct rebinding){ .name = "malloc",
						       .original = next.malloc,
						       .wrapper = malloc_wrapper });
	rebindings_add(rebindings, (struct rebinding){ .name = "calloc",
						       .original = next.calloc,
						       .wrapper = calloc_wrapper });
	rebindings_add(rebindings,
		       (struct rebinding){ .original = next.realloc, .wrapper = realloc_wrapper });
	rebindings_add(rebindings,
		       (struct rebinding){ .original = next.free, .wrapper = free_wrapper });
	ALIGNING_FUNCTIONS(WRAP_ALIGNING)
}
