/*
 * jemalloc's own functions, which take and give the same blocks as malloc. A program that finds
 * them here may take jemalloc to be present, so each works without it too.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "preload/next.h"

#define ALIGNMENT_BITS 0x3f
#define ZEROED 0x40

EXPORTED void *mallocx(size_t size, int flags);
EXPORTED void *rallocx(void *block, size_t size, int flags);
EXPORTED size_t xallocx(void *block, size_t size, size_t extra, int flags);
EXPORTED size_t sallocx(const void *block, int flags);
EXPORTED size_t nallocx(size_t size, int flags);
EXPORTED void dallocx(void *block, int flags);
EXPORTED void sdallocx(void *block, size_t size, int flags);

static void note_free(const void *block)
{
	if (sampler_may_know(block))
		sampler_note_free(sampler_forget(block));
}

void *mallocx(size_t size, int flags)
{
	typeof(&mallocx) real = NEXT(mallocx);
	void *block;

	if (real) {
		block = real(size, flags);
		return sampler_note(block, sampler_count(size));
	}
	block = memalign(1UL << (flags & ALIGNMENT_BITS), size);
	return block && flags & ZEROED ? memset(block, 0, malloc_usable_size(block)) : block;
}

void *rallocx(void *block, size_t size, int flags)
{
	typeof(&rallocx) real = NEXT(rallocx);
	struct remembered old;
	void *moved;

	if (!real) {
		size_t kept = malloc_usable_size(block);

		moved = mallocx(size, flags);
		if (moved) {
			memcpy(moved, block, kept < size ? kept : size);
			free(block);
		}
		return moved;
	}
	old = sampler_forget(block);
	return sampler_note_move(block, old, real(block, size, flags), size);
}

/* These three count nothing. A jemalloc that is loaded late must not get the stand-ins' blocks. */
size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
	return NEXT(xallocx) ? NEXT(xallocx)(block, size, extra, flags) : malloc_usable_size(block);
}

size_t sallocx(const void *block, int flags)
{
	return NEXT(sallocx) ? NEXT(sallocx)(block, flags) : malloc_usable_size((void *)block);
}

size_t nallocx(size_t size, int flags)
{
	return NEXT(nallocx) ? NEXT(nallocx)(size, flags) : size;
}

void dallocx(void *block, int flags)
{
	typeof(&dallocx) real = NEXT(dallocx);

	note_free(block);
	if (real)
		real(block, flags);
	else
		free(block);
}

void sdallocx(void *block, size_t size, int flags)
{
	typeof(&sdallocx) real = NEXT(sdallocx);

	note_free(block);
	if (real)
		real(block, size, flags);
	else
		free(block);
}
