/*
 * Redirects every reference to a function of the allocator to its wrapper, without exporting the
 * wrapper. An export would be found by programs whose allocator lacks that function, and would be
 * missed by RTLD_DEEPBIND and by dlsym() on the allocator's own handle.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_REBINDINGS 48

/* GCC wants an alias to have the attributes of its target. */
#if __has_attribute(copy)
#define COPY_OF(name) , copy(name)
#else
#define COPY_OF(name)
#endif

/* The loader may resolve an exported name to the program's own function. An alias is fixed. */
#define DEFINE_ALIAS(name) \
	static typeof(name) name##_wrapper __attribute__((alias(#name) COPY_OF(name)));

#pragma GCC visibility push(hidden)

/*
 * An allocator may call itself under another name, such as tc_memalign, and those bytes would count
 * twice. So a function that only allocates is wrapped under one name, and one that may free under
 * all its aliases.
 */
struct rebinding {
	const char *name; /* or NULL, for every alias */
	const void *original;
	const void *wrapper;
};

struct rebindings {
	struct rebinding items[MAX_REBINDINGS];
	size_t count;
};

/* Does nothing if the original is NULL. */
void rebindings_add(struct rebindings *rebindings, struct rebinding rebinding);

/*
 * Changes the symbols that define the originals, for all later look-ups, and the references that
 * are bound already. Returns false if some could not be written.
 */
bool rebindings_apply(const struct rebindings *rebindings);

#pragma GCC visibility pop
