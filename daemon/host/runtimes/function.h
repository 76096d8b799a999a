/* Makes an interpreted function's name, file and lines from copies of its runtime's own data. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "bpf/abi/runtime.h"

/* Code past this many changes of line has no line. */
#define MAX_LINE_ROWS 16384

/* The parts are copies of a profiled program's memory, and are untrusted. */
struct function_parts {
	uint32_t version;
	int32_t first_line;
	struct cursor bytes[FUNCTION_PARTS]; /* failed where a part is missing */
	uint32_t details[FUNCTION_PARTS];
};

/* From this position up to the next row's. Line 0 is unknown. */
struct line_row {
	uint32_t position;
	uint32_t line;
};

struct line_rows {
	VECTOR_FIELDS(struct line_row);
};

struct function_text {
	struct buffer name;
	struct buffer file;
	struct line_rows lines;
	int32_t first_line; /* it starts as that of the parts */
};

/* Rows are added in order of position. The last of those at one position stands. */
static inline void line_rows_add(struct line_rows *rows, uint64_t position, int64_t line)
{
	struct line_row row = { position, line > 0 && line <= INT32_MAX ? line : 0 };

	if (rows->count && vector_last(rows)->position == position)
		rows->count--;
	if (!rows->count || vector_last(rows)->line != row.line)
		vector_push(rows, row);
}

/* Each appends to an empty @text, in time that is linear in the size of the parts. */
#define RUNTIME_DESCRIBER(kind, name, ...) \
	void name##_describe(const struct function_parts *parts, struct function_text *text);

RUNTIMES(RUNTIME_DESCRIBER)
