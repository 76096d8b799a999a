/* The functions of a profile, as a view tells them apart, and its stacks in their terms. */
#pragma once

#include "proto/profile.h"

/* X(NAME, what pages call it, Firefox's category) */
#define FRAME_KINDS(X)                \
	X(NATIVE, "native", "Native") \
	X(KERNEL, "kernel", "Kernel") \
	X(GO, "go", "Native")         \
	X(RUST, "rust", "Native")     \
	X(PYTHON, "python", "Python") \
	X(RUBY, "ruby", "Ruby")       \
	X(JIT, "jit", "Other")        \
	X(GAP, "gap", "Other")        \
	X(PROCESS, "process", "Other")

#define KIND_ENUMERATE(name, ...) KIND_##name,

enum frame_kind {
	FRAME_KINDS(KIND_ENUMERATE) KIND_COUNT
};

/* Beside their name, what tells two functions apart. */
enum function_key {
	BY_NAME,
	BY_KIND,
	BY_MODULE,
};

/* Its texts belong to the profile. Where several functions share it, the first gives the rest. */
struct function_row {
	const char *name;
	const char *file;
	const char *module; /* a base name, or "" */
	const char *second_module;
	bool has_more_modules;
	enum frame_kind kind;
};

struct function_table {
	const struct profile *profile;
	enum function_key key;
	struct interner keys;
	VECTOR(struct function_row) rows;
	uint32_t *starts; /* by location: where its rows are in @numbers, plus 1; or 0 */
	struct u32_vector numbers;
};

void function_table_init(struct function_table *table, const struct profile *profile,
			 enum function_key key);
void function_table_deinit(struct function_table *table);

/* The row for something that is no code. @name must last, and its address is what tells it apart.
 */
uint32_t function_table_add(struct function_table *table, const char *name, enum frame_kind kind);

/* Replaces @stack with the sample's rows, from the leaf. There is at least one. */
void function_table_stack(struct function_table *table, const struct profile_sample *sample,
			  struct u32_vector *stack);

/* Appends where the function is, such as "libc.so.6, [kernel], ...", or nothing. */
void function_row_modules(const struct function_row *row, struct buffer *out);
