/* A file's unwind rules by file offset, as a reader answers and as the cache keeps them. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/rule.h"

/* The most that real files have is a few thousand rules and a few million rows. */
#define MAX_FILE_RULES 16384
#define MAX_FILE_ROWS (16UL << 20)
#define MAX_FILE_FUNCTIONS (1UL << 20)

/* Marks an offset in a request for rules as a mere word from a stack, which may be no caller. */
#define OFFSET_IS_GUESS (1UL << 63)

#define RULE_UNREAD RULE_STOPPING(STOP_NEED_TABLE)

/* From this file offset to the next row's, the rule with this index applies. */
struct table_row {
	uint32_t offset;
	uint32_t rule;
};

struct row_vector {
	VECTOR_FIELDS(struct table_row);
};

/* A range of a function's code, by address. */
struct function_range {
	uint64_t start;
	uint64_t end;
	uint64_t function;
};

struct function_ranges {
	VECTOR_FIELDS(struct function_range);
};

/* Rows ascend from offset 0. A partial table has RULE_UNREAD for the code that it leaves out. */
struct unwind_table {
	VECTOR(struct unwind_rule) rules;
	struct row_vector rows;
	/* The functions that .eh_frame_hdr does not list, so that naming need not find them again.
	 */
	struct function_ranges functions;
};

void unwind_table_deinit(struct unwind_table *table);
bool unwind_table_is_valid(const struct unwind_table *table);
bool unwind_table_is_partial(const struct unwind_table *table);

/*
 * Adds to the first of @tables what the others know beyond it, and empties those. Returns false,
 * with all empty, if the sum has too many rules.
 */
bool unwind_tables_merge(struct unwind_table *tables, size_t count);

/*
 * Gives @ret the rows of @old, which end at @end, with the rules of @more where those say more.
 * Both index @rules, and @more starts at offset 0. Returns whether any rule is from @more.
 */
bool rows_overlay(const struct row_vector *old, uint64_t end, const struct row_vector *more,
		  const struct unwind_rule *rules, struct row_vector *ret);
