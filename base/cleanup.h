/* Scope guards: a variable marked _cleanup_(f) is passed to f when it goes out of scope. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))

/* Defines destructor##p, the guard for a pointer to @type. */
#define DEFINE_CLEANUP(type, destructor)                     \
	static inline void destructor##p(typeof(type) **ptr) \
	{                                                    \
		if (*ptr)                                    \
			destructor(*ptr);                    \
	}

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(DIR, closedir)

static inline void freep(void *ptr)
{
	free(*(void **)ptr);
}

static inline void closep(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Move ownership out of a guarded variable. */
#define TAKE_PTR(ptr)                       \
	({                                  \
		typeof(ptr) taken_ = (ptr); \
		(ptr) = NULL;               \
		taken_;                     \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
