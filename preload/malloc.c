/* The malloc family. Each function goes straight on to the next one, unless a sample is near. */
#include "preload/malloc.h"

#include <malloc.h>
#include <stdlib.h>

#include "preload/next.h"

static RARE void *malloc_near(size_t size)
{
	return sampler_note(next.malloc(size), sampler_weigh(size));
}

EXPORTED void *malloc(size_t size)
{
	return sampler_passes(size) ? next.malloc(size) : malloc_near(size);
}

static RARE void *calloc_near(size_t count, size_t size)
{
	return sampler_note(next.calloc(count, size), sampler_weigh(count * size));
}

/* If the product overflows, the call fails and is no sample. */
EXPORTED void *calloc(size_t count, size_t size)
{
	return sampler_passes(count * size) ? next.calloc(count, size) : calloc_near(count, size);
}

static RARE void free_near(void *block)
{
	sampler_note_free(sampler_forget(block));
	next.free(block);
}

EXPORTED void free(void *block)
{
	if (table_may_hold(block))
		free_near(block);
	else
		next.free(block);
}

static RARE void *realloc_near(void *block, size_t size)
{
	struct remembered old = sampler_forget(block);

	return sampler_note_move(block, old, next.realloc(block, size), size);
}

EXPORTED void *realloc(void *block, size_t size)
{
	return !table_may_hold(block) && sampler_passes(size) ? next.realloc(block, size) :
								realloc_near(block, size);
}

EXPORTED int posix_memalign(void **ret, size_t alignment, size_t size)
{
	int err = NEXT(posix_memalign)(ret, alignment, size);

	if (!err)
		sampler_note(*ret, sampler_count(size));
	return err;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	void *block = NEXT(aligned_alloc)(alignment, size);

	return sampler_note(block, sampler_count(size));
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
	void *block = NEXT(memalign)(alignment, size);

	return sampler_note(block, sampler_count(size));
}

EXPORTED void *valloc(size_t size)
{
	void *block = NEXT(valloc)(size);

	return sampler_note(block, sampler_count(size));
}

EXPORTED void *pvalloc(size_t size)
{
	void *block = NEXT(pvalloc)(size);

	return sampler_note(block, sampler_count(size));
}

#define WRAP_ALIGNING(name) \
	rebindings_add(rebindings, (struct rebinding){ #name, NEXT(name), name##_wrapper });

BASIC_FUNCTIONS(DEFINE_ALIAS)
ALIGNING_FUNCTIONS(DEFINE_ALIAS)

void malloc_family_wrap(struct rebindings *rebindings)
{
	rebindings_add(rebindings, (struct rebinding){ "malloc", next.malloc, malloc_wrapper });
	rebindings_add(rebindings, (struct rebinding){ "calloc", next.calloc, calloc_wrapper });
	rebindings_add(rebindings, (struct rebinding){ NULL, next.realloc, realloc_wrapper });
	rebindings_add(rebindings, (struct rebinding){ NULL, next.free, free_wrapper });
	ALIGNING_FUNCTIONS(WRAP_ALIGNING)
}
