/*
 * C++'s new and delete, by their symbols. Each goes on to the next of its form, with its arguments
 * still in their registers. An exception passes through these frames, and needs nothing undone.
 */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/next.h"

/* A larger one fails, and is no sample. */
#define LARGEST_SIZE (1UL << 48)

#define ALIGNED "St11align_val_t"
#define NO_THROW "RKSt9nothrow_t"

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct new_form {
	new_function *next;
	size_t counted; /* all ones if it does not call malloc, which would count the bytes */
	const char *symbol;
	new_function *stand_in;
	void *trial; /* a block that is kept, since only its own form of delete may free it */
};

/*
 * A program in C may load C++ later, out of this library's sight. The stand-ins serve that, and
 * like the standard's they fall back on the plain forms, which the program may have replaced.
 */
EXPORTED new_function new_plain __asm__("_Znwm"), new_aligned __asm__("_Znwm" ALIGNED);
EXPORTED delete_function delete_plain __asm__("_ZdlPv"), delete_aligned __asm__("_ZdlPv" ALIGNED);

/* Only a runtime can call the program's handler, and throw. Any loaded library may hold it. */
static void *runtime_new(const char *symbol, size_t size, size_t alignment)
{
	void *own = dlsym(RTLD_DEFAULT, symbol);

	for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
		void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
		new_function *function = library ? dlsym(library, symbol) : NULL;

		if (function && function != own)
			return function(size, alignment, 0);
	}
	abort();
}

static void *try_plain(size_t size, size_t second, size_t third)
{
	(void)second;
	(void)third;
	return malloc(size ?: 1);
}

static void *try_aligned(size_t size, size_t alignment, size_t third)
{
	(void)third;
	return memalign(alignment, size ?: 1);
}

static void *get_plain(size_t size, size_t second, size_t third)
{
	return try_plain(size, second, third) ?: runtime_new("_Znwm", size, 0);
}

static void *get_aligned(size_t size, size_t alignment, size_t third)
{
	return try_aligned(size, alignment, third) ?: runtime_new("_Znwm" ALIGNED, size, alignment);
}

static void release(void *block, size_t second, size_t third)
{
	(void)second;
	(void)third;
	free(block);
}

static void release_sized_aligned(void *block, size_t size, size_t alignment)
{
	(void)size;
	delete_aligned(block, alignment, 0);
}

/* Even an allocator's own new may call its malloc through the loader, so it is tried. */
static bool calls_malloc(struct new_form *form, new_function *function)
{
	size_t saved = free_bytes;
	bool has_called;

	if (!next_is_allocators(function))
		return true;
	free_bytes = SIZE_MAX;
	form->trial = function(sizeof(max_align_t), _Alignof(max_align_t), 0);
	has_called = free_bytes != SIZE_MAX;
	free_bytes = saved;
	return has_called;
}

static new_function *new_look_up(struct new_form *form)
{
	new_function *function = next_look_up(form->symbol);

	__atomic_store_n(&form->counted, function && !calls_malloc(form, function) ? SIZE_MAX : 0,
			 __ATOMIC_RELAXED);
	__atomic_store_n(&form->next, function ?: form->stand_in, __ATOMIC_RELEASE);
	return function ?: form->stand_in;
}

/* The sample is taken here, so that its leaf is the caller of new. A malloc below gets a free pass.
 */
static RARE void *new_near(size_t size, size_t second, size_t third, struct new_form *form)
{
	new_function *function =
		__atomic_load_n(&form->next, __ATOMIC_ACQUIRE) ?: new_look_up(form);
	struct heap_amount amount;

	if (size > LARGEST_SIZE)
		return function(size, second, third);
	amount = sampler_weigh(size);
	free_bytes += size & ~form->counted;
	return sampler_note(function(size, second, third), amount);
}

#define DEFINE_NEW(name, text, fallback)                                                       \
	static struct new_form name##_form = { .symbol = (text), .stand_in = (fallback) };     \
	EXPORTED new_function name __asm__(text);                                              \
	void *name(size_t size, size_t second, size_t third)                                   \
	{                                                                                      \
		new_function *function = __atomic_load_n(&name##_form.next, __ATOMIC_ACQUIRE); \
		if (!LIKELY(function && size <= free_bytes))                                   \
			return new_near(size, second, third, &name##_form);                    \
		free_bytes -= size & name##_form.counted;                                      \
		return function(size, second, third);                                          \
	}

struct delete_form {
	delete_function *next;
	const char *symbol;
	delete_function *stand_in;
};

static delete_function *delete_look_up(struct delete_form *form)
{
	delete_function *function = next_look_up(form->symbol);

	__atomic_store_n(&form->next, function ?: form->stand_in, __ATOMIC_RELAXED);
	return function ?: form->stand_in;
}

static RARE void delete_near(void *block, size_t second, size_t third, struct delete_form *form)
{
	sampler_note_free(sampler_forget(block));
	(__atomic_load_n(&form->next, __ATOMIC_RELAXED) ?: delete_look_up(form))(block, second,
										 third);
}

#define DEFINE_DELETE(name, text, fallback)                                                       \
	static struct delete_form name##_form = { .symbol = (text), .stand_in = (fallback) };     \
	EXPORTED delete_function name __asm__(text);                                              \
	void name(void *block, size_t second, size_t third)                                       \
	{                                                                                         \
		delete_function *function = __atomic_load_n(&name##_form.next, __ATOMIC_RELAXED); \
		if (LIKELY(function) && !sampler_may_know(block))                                 \
			function(block, second, third);                                           \
		else                                                                              \
			delete_near(block, second, third, &name##_form);                          \
	}

#define NEW_FORMS(X)                                                \
	X(new_plain, "_Znwm", get_plain)                            \
	X(new_array, "_Znam", new_plain)                            \
	X(new_quiet, "_Znwm" NO_THROW, try_plain)                   \
	X(new_array_quiet, "_Znam" NO_THROW, try_plain)             \
	X(new_aligned, "_Znwm" ALIGNED, get_aligned)                \
	X(new_array_aligned, "_Znam" ALIGNED, new_aligned)          \
	X(new_aligned_quiet, "_Znwm" ALIGNED NO_THROW, try_aligned) \
	X(new_array_aligned_quiet, "_Znam" ALIGNED NO_THROW, try_aligned)

#define DELETE_FORMS(X)                                                         \
	X(delete_plain, "_ZdlPv", release)                                      \
	X(delete_array, "_ZdaPv", delete_plain)                                 \
	X(delete_sized, "_ZdlPvm", delete_plain)                                \
	X(delete_array_sized, "_ZdaPvm", delete_array)                          \
	X(delete_quiet, "_ZdlPv" NO_THROW, delete_plain)                        \
	X(delete_array_quiet, "_ZdaPv" NO_THROW, delete_array)                  \
	X(delete_aligned, "_ZdlPv" ALIGNED, release)                            \
	X(delete_array_aligned, "_ZdaPv" ALIGNED, delete_aligned)               \
	X(delete_sized_aligned, "_ZdlPvm" ALIGNED, release_sized_aligned)       \
	X(delete_array_sized_aligned, "_ZdaPvm" ALIGNED, release_sized_aligned) \
	X(delete_aligned_quiet, "_ZdlPv" ALIGNED NO_THROW, delete_aligned)      \
	X(delete_array_aligned_quiet, "_ZdaPv" ALIGNED NO_THROW, delete_aligned)

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)

#define NEW_LOOK_UP(name, text, fallback) new_look_up(&name##_form);
#define DELETE_LOOK_UP(name, text, fallback) delete_look_up(&name##_form);

/* A later look would take the loader's lock, under whatever locks the program holds by then. */
__attribute__((constructor)) static void start(void)
{
	NEW_FORMS(NEW_LOOK_UP)
	DELETE_FORMS(DELETE_LOOK_UP)
}
