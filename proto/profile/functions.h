/* The functions of a profile, as all views tell them apart, and its stacks in their terms. */
#pragma once

#include "proto/profile/variants.h"

enum function_key {
	BY_FUNCTION,
	BY_FUNCTION_AND_MODULE, /* a header's function has a row for each module that it is in */
};

/* The strings last as long as the table and the profile. Each but the name may be "". */
struct function_row {
	const char *name;
	const char *file;
	const char *qualifier; /* the end of @file, if another function has this name; it may add a
				  line */
	const char *module;    /* a base name */
	const char *second_module;
	bool has_more_modules;
	enum frame_kind kind;
};

/* Rows are numbered in the order in which stacks first have them. */
struct function_table {
	const struct profile *profile;
	enum function_key key;
	struct variants variants;
	struct identity *identities;
	uint32_t *rows_by_variant; /* plus 1, or 0 */
	struct interner keys;
	VECTOR(struct function_row) rows;
	VECTOR(char *) qualifiers; /* those that have a line */
};

void function_table_init(struct function_table *table, const struct profile *profile,
			 enum function_key key);
void function_table_deinit(struct function_table *table);

/* The row of a process or a marker. @name must outlive the table, and is compared by address. */
uint32_t function_table_add(struct function_table *table, const char *name, enum frame_kind kind);

/* Replaces @stack with the sample's rows, from the leaf. There is at least one. */
void function_table_stack(struct function_table *table, const struct profile_sample *sample,
			  struct u32_vector *stack);

/* Appends the name, or "NAME (QUALIFIER)", for a format that has no other place for a file. */
void function_row_label(const struct function_row *row, struct buffer *out);

/* Appends where the function is, such as "libc.so.6, [kernel], ...", or nothing. */
void function_row_modules(const struct function_row *row, struct buffer *out);
