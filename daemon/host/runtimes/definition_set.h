/* One generation of definitions. Equal ones of several processes are kept once. */
#pragma once

#include "base/interner.h"
#include "daemon/host/runtimes/function.h"

enum meaning {
	MEANS_FUNCTION, /* a struct kept_function */
	MEANS_SITE,	/* an array of struct interpreted_frame */
	MEANS_CODE,	/* a struct kept_code */
	MEANS_SCRIPT,	/* a struct kept_script */
	MEANINGS,
};

/* It starts zeroed. */
struct definition_set {
	uint64_t serial; /* of its first function */
	struct interner keys;
	struct u32_vector
		meanings; /* for each key, a number among those of its meaning, and that */
	struct interner kept[MEANINGS];
	struct interner files;
};

/* Its name follows the rows. */
struct kept_function {
	uint32_t kind;
	uint32_t file;
	uint32_t first_line;
	uint32_t row_count;
	struct line_row rows[];
};

/* The scopes follow the rows. */
struct kept_code {
	uint32_t row_count;
	uint32_t scope_count;
	struct line_row rows[];
};

struct kept_script {
	uint64_t outline; /* its id, or 0 if the source could not be read */
	struct script_place place;
	char file[];
};

/* Valid until the set next changes. */
struct definition {
	const void *data; /* or NULL */
	size_t size;
	uint32_t number;
};

void definition_set_deinit(struct definition_set *set);
size_t definition_set_memory(const struct definition_set *set);

/* @data must not point into @set. */
void definition_set_add(struct definition_set *set, uint64_t key, enum meaning meaning,
			const void *data, size_t size);

/* Adds a function, or code if @text has scopes. @scratch is overwritten. */
void definition_set_add_text(struct definition_set *set, uint64_t key, enum runtime_kind kind,
			     struct function_text *text, struct buffer *scratch);

/* Adds the function that @from has for @key. @scratch is overwritten. */
void definition_set_copy(struct definition_set *set, const struct definition_set *from,
			 uint64_t key, struct buffer *scratch);

/* It has no data unless the key has that meaning. */
struct definition definition_set_find(const struct definition_set *set, uint64_t key,
				      enum meaning meaning);
