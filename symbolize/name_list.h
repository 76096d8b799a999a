/* The names of ranges of code: what the reader answers, and what the caches keep. */
#pragma once

#include "base/cursor.h"
#include "base/interner.h"

#define MAX_NAME_LENGTH 4096
#define MAX_INLINE_DEPTH 256
#define MAX_RANGE_TEXT (256UL << 10) /* in all the frames of a range */

enum demangling {
	DEMANGLE_SHORT, /* without parameters, template arguments, hashes and clone suffixes */
	DEMANGLE_FULL,
	DEMANGLE_NONE,
};

/* A place in a function. An empty text and a zero line are unknown. */
struct source_frame {
	const char *name;
	const char *symbol;
	const char *file;
	uint32_t line;
	uint32_t start_line;
};

/* A struct source_frame whose strings are interned. */
struct name_frame {
	uint32_t name;
	uint32_t symbol;
	uint32_t file;
	uint32_t line;
	uint32_t start_line;
};

/* File offsets from @start to @end all have these frames, from the innermost inlined call. */
struct name_range {
	uint64_t start;
	uint64_t end;
	uint64_t function; /* its first address, or 0 if no record gives one */
	uint32_t first;
	uint32_t depth; /* 0 for code without a name */
};

/* Ranges ascend and do not overlap. A zeroed list is empty. */
struct name_list {
	VECTOR(struct name_range) ranges;
	VECTOR(struct name_frame) frames;
	struct interner strings;
};

void name_list_deinit(struct name_list *list);

/* Adds a range past all the others. It gets the frames that are added next. */
void name_list_add_range(struct name_list *list, uint64_t start, uint64_t end, uint64_t function);

/* Returns the number of @text, once it is inert and cut to MAX_NAME_LENGTH. */
uint32_t name_list_add_string(struct name_list *list, const char *text);

/* Makes its texts inert, and cuts them to MAX_NAME_LENGTH. They must not point into @list. */
void name_list_add_frame(struct name_list *list, const struct source_frame *frame);

/* Adds a copy of a range of @from, which must lie past all the others. */
void name_list_copy_range(struct name_list *list, const struct name_list *from,
			  const struct name_range *range);

/* The range that holds file offset @offset, or NULL. */
const struct name_range *name_list_find(const struct name_list *list, uint64_t offset);

/* Valid until the list changes. */
struct source_frame name_list_frame(const struct name_list *list, const struct name_range *range,
				    size_t index);

/* Adds the ranges of @more, less what @list covers already. */
void name_list_merge(struct name_list *list, const struct name_list *more);

size_t name_list_memory(const struct name_list *list);

void name_list_encode(const struct name_list *list, struct buffer *out);

/* @data may be any bytes. Returns false, with @list empty, unless they are a valid list. */
bool name_list_decode(struct cursor data, struct name_list *list);

/* Decodes only the ranges that hold one of @offsets, which ascend, and @reach on either side. */
bool name_list_decode_near(struct cursor data, const struct u64_vector *offsets, size_t reach,
			   struct name_list *list);
