/* Makes an interpreted function's name, file and lines from copies of its runtime's own data. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "bpf/abi/runtime.h"
#include "daemon/host/runtimes/script.h"

/* As the index of an interpreted frame in a woven stack: the marker of garbage collection. */
#define WOVEN_COLLECTION MAX_INTERPRETED_FRAMES

/* Code past this many changes of line has no line. */
#define MAX_LINE_ROWS 16384

/* The parts are copies of a profiled program's memory, and are untrusted. */
struct function_parts {
	uint32_t version;
	int32_t first_line;
	struct cursor bytes[FUNCTION_PARTS]; /* failed where a part is missing */
	uint32_t details[FUNCTION_PARTS];
	const struct script *scripts; /* those of PART_SCRIPTS */
	size_t script_count;
};

/* From this position up to the next row's. Line 0 is unknown. */
struct line_row {
	uint32_t position;
	uint32_t line;
};

struct line_rows {
	VECTOR_FIELDS(struct line_row);
};

/* A place in a function, which may be inlined into another. */
struct code_scope {
	uint64_t key;
	uint32_t position; /* as in a frame */
	uint32_t caller;   /* the number of an earlier scope, from 1; or 0 */
};

struct function_text {
	struct buffer name;
	struct buffer file;
	struct line_rows lines;
	int32_t first_line; /* it starts as that of the parts */
	/* Code with inlined calls has these, and in the place of each line a scope's number. */
	VECTOR(struct code_scope) scopes;
};

static inline void function_text_deinit(struct function_text *text)
{
	vector_free(&text->name);
	vector_free(&text->file);
	vector_free(&text->lines);
	vector_free(&text->scopes);
}

/* Rows are added in order of position. The last of those at one position stands. */
static inline void line_rows_add(struct line_rows *rows, uint64_t position, int64_t line)
{
	struct line_row row = { position, line > 0 && line <= INT32_MAX ? line : 0 };

	if (rows->count && vector_last(rows)->position == position)
		rows->count--;
	if (!rows->count || vector_last(rows)->line != row.line)
		vector_push(rows, row);
}

static inline uint32_t line_rows_find(const struct line_row *items, size_t count, uint32_t position)
{
	const struct line_rows rows = { .items = (struct line_row *)items, .count = count };

	count = vector_upper_bound(&rows, position, position);
	return count ? items[count - 1].line : 0;
}

/* Each appends to an empty @text, in time that is linear in the size of the parts. */
#define RUNTIME_DESCRIBER(kind, name, ...) \
	void name##_describe(const struct function_parts *parts, struct function_text *text);

RUNTIMES(RUNTIME_DESCRIBER)
