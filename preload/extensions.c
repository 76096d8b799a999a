/*
 * A wrapper tail-calls its function with up to three arguments still in their registers. A C++
 * exception may pass through these frames, which have nothing to clean up.
 */
#include "preload/extensions.h"

#include <stdlib.h>

#include "preload/next.h"

#define ALIGNED "St11align_val_t"
#define NO_THROW "RKSt9nothrow_t"

#define PROBE_SIZE _Alignof(max_align_t)

/* X(name, symbol, second argument for the probe). A form comes after those that it may call. */
#define ALLOCATING_FORMS(X)                                          \
	X(mallocx, "mallocx", 0)                                     \
	X(new_plain, "_Znwm", 0)                                     \
	X(new_array, "_Znam", 0)                                     \
	X(new_nothrow, "_Znwm" NO_THROW, 0)                          \
	X(new_array_nothrow, "_Znam" NO_THROW, 0)                    \
	X(new_aligned, "_Znwm" ALIGNED, PROBE_SIZE)                  \
	X(new_array_aligned, "_Znam" ALIGNED, PROBE_SIZE)            \
	X(new_aligned_nothrow, "_Znwm" ALIGNED NO_THROW, PROBE_SIZE) \
	X(new_array_aligned_nothrow, "_Znam" ALIGNED NO_THROW, PROBE_SIZE)

#define FREEING_FORMS(X)                                     \
	X(dallocx, "dallocx")                                \
	X(sdallocx, "sdallocx")                              \
	X(free_sized, "free_sized")                          \
	X(free_aligned_sized, "free_aligned_sized")          \
	X(delete_plain, "_ZdlPv")                            \
	X(delete_array, "_ZdaPv")                            \
	X(delete_sized, "_ZdlPvm")                           \
	X(delete_array_sized, "_ZdaPvm")                     \
	X(delete_nothrow, "_ZdlPv" NO_THROW)                 \
	X(delete_array_nothrow, "_ZdaPv" NO_THROW)           \
	X(delete_aligned, "_ZdlPv" ALIGNED)                  \
	X(delete_array_aligned, "_ZdaPv" ALIGNED)            \
	X(delete_sized_aligned, "_ZdlPvm" ALIGNED)           \
	X(delete_array_sized_aligned, "_ZdaPvm" ALIGNED)     \
	X(delete_aligned_nothrow, "_ZdlPv" ALIGNED NO_THROW) \
	X(delete_array_aligned_nothrow, "_ZdaPv" ALIGNED NO_THROW)

typedef void *allocating_function(size_t size, size_t second, size_t third);
typedef void freeing_function(void *block, size_t second, size_t third);
typedef void *resizing_function(void *block, size_t second, size_t third);

struct allocating_form {
	allocating_function *next;
	bool counts;
	void *probe; /* never freed, since only the matching form of delete may free it */
};

static SLOW_PATH void *allocate_slow(size_t size, size_t second, size_t third,
				     allocating_function *real)
{
	void *block = real(size, second, third);

	return sampler_record(block, sampler_weigh(size));
}

#define DEFINE_ALLOCATING(name, symbol, probe)                                \
	static struct allocating_form name##_form;                            \
	static void *name##_wrapper(size_t size, size_t second, size_t third) \
	{                                                                     \
		if (!name##_form.counts || sampler_skips(size))               \
			return name##_form.next(size, second, third);         \
		return allocate_slow(size, second, third, name##_form.next);  \
	}

static SLOW_PATH void release_slow(void *block, size_t second, size_t third, freeing_function *real)
{
	sampler_record_free(sampler_untrack(block));
	real(block, second, third);
}

#define DEFINE_FREEING(name, symbol)                                         \
	static freeing_function *name##_next;                                \
	static void name##_wrapper(void *block, size_t second, size_t third) \
	{                                                                    \
		if (table_may_hold(block))                                   \
			release_slow(block, second, third, name##_next);     \
		else                                                         \
			name##_next(block, second, third);                   \
	}

ALLOCATING_FORMS(DEFINE_ALLOCATING)
FREEING_FORMS(DEFINE_FREEING)

static resizing_function *rallocx_next, *reallocarray_next;
static bool reallocarray_counts;

static void *rallocx_wrapper(void *block, size_t size, size_t flags)
{
	struct sampled_block old = sampler_untrack(block);

	return sampler_record_realloc(block, old, rallocx_next(block, size, flags), size);
}

static void *reallocarray_wrapper(void *block, size_t count, size_t size)
{
	struct sampled_block old;
	size_t product;

	if (!reallocarray_counts || __builtin_mul_overflow(count, size, &product))
		return reallocarray_next(block, count, size);
	old = sampler_untrack(block);
	return sampler_record_realloc(block, old, reallocarray_next(block, count, size), product);
}

/* Another library's definition, such as libstdc++'s new, calls malloc or has its own heap. */
static void *wrap(struct rebindings *rebindings, const char *symbol, const void *wrapper,
		  bool may_free)
{
	void *function = next_look_up(symbol);

	if (!function || !next_is_in_allocator(function))
		return NULL;
	rebindings_add(rebindings, (struct rebinding){ .name = may_free ? NULL : symbol,
						       .original = function,
						       .wrapper = wrapper });
	return function;
}

#define WRAP_ALLOCATING(name, symbol, probe) \
	name##_form.next = wrap(rebindings, symbol, name##_wrapper, false);
#define WRAP_FREEING(name, symbol) name##_next = wrap(rebindings, symbol, name##_wrapper, true);

void extensions_wrap(struct rebindings *rebindings)
{
	ALLOCATING_FORMS(WRAP_ALLOCATING)
	FREEING_FORMS(WRAP_FREEING)
	rallocx_next = wrap(rebindings, "rallocx", rallocx_wrapper, true);
	reallocarray_next = wrap(rebindings, "reallocarray", reallocarray_wrapper, true);
}

static void form_calibrate(struct allocating_form *form, size_t second)
{
	if (!form->next)
		return;
	sampler_probe_begin();
	form->probe = form->next(PROBE_SIZE, second, 0);
	form->counts = !sampler_probe_has_counted();
}

#define CALIBRATE(name, symbol, probe) form_calibrate(&name##_form, probe);

void extensions_calibrate(void)
{
	ALLOCATING_FORMS(CALIBRATE)
	if (!reallocarray_next)
		return;
	sampler_probe_begin();
	free(reallocarray_next(NULL, 1, PROBE_SIZE));
	reallocarray_counts = !sampler_probe_has_counted();
}
