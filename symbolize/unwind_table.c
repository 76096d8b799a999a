#include "symbolize/unwind_table.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/interner.h"

#define OFFSET_LIMIT (UINT32_MAX + 1UL)

void unwind_table_deinit(struct unwind_table *table)
{
	vector_free(&table->rules);
	vector_free(&table->rows);
	vector_free(&table->functions);
}

static bool rule_is_valid(const struct unwind_rule *rule)
{
	if (rule->kind == RULE_STOP)
		return !rule->offset || rule->offset == STOP_NEED_TABLE ||
		       rule->offset == STOP_WHOLE || rule->offset == STOP_NO_RULE ||
		       rule->offset == STOP_UNSUPPORTED || rule->offset == STOP_LANDING;
	return rule->kind < RULE_KINDS && rule->base < ARCH_REGISTERS;
}

bool unwind_table_is_valid(const struct unwind_table *table)
{
	if (!table->rows.count || table->rows.items[0].offset)
		return false;
	vector_foreach(rule, &table->rules)
		if (!rule_is_valid(rule))
			return false;
	vector_foreach(row, &table->rows)
		if (row->rule >= table->rules.count ||
		    (row > table->rows.items && row->offset <= row[-1].offset))
			return false;
	return true;
}

bool unwind_table_is_partial(const struct unwind_table *table)
{
	vector_foreach(rule, &table->rules)
		if (rule_is_unread(rule))
			return true;
	return false;
}

/* Code that one read left without a rule may belong to a function that a later read has found. */
static int rule_rank(const struct unwind_rule *rule)
{
	if (rule_is_unread(rule))
		return 0;
	return rule->kind == RULE_FRAME_POINTER || (rule->kind == RULE_STOP && !rule->offset) ? 1 :
												2;
}

static uint64_t row_end(const struct row_vector *rows, size_t index, uint64_t end)
{
	return index + 1 < rows->count ? MIN(rows->items[index + 1].offset, end) : end;
}

bool rows_overlay(const struct row_vector *old, uint64_t end, const struct row_vector *more,
		  const struct unwind_rule *rules, struct row_vector *ret)
{
	uint64_t at = old->items[0].offset;
	size_t below = 0, above = vector_upper_bound(more, offset, at) - 1;
	bool has_changed = false;

	ret->count = 0;
	while (at < end) {
		uint64_t below_end = row_end(old, below, end),
			 above_end = row_end(more, above, end);
		uint32_t rule = old->items[below].rule, offered = more->items[above].rule;

		if (rule_rank(&rules[offered]) > rule_rank(&rules[rule])) {
			rule = offered;
			has_changed = true;
		}
		if (!ret->count || vector_last(ret)->rule != rule)
			vector_push(ret, (struct table_row){ at, rule });
		at = MIN(below_end, above_end);
		below += at == below_end;
		above += at == above_end;
	}
	return has_changed;
}

/* Gives the rows of @table the numbers that @all has for its rules. */
static void rows_renumber(struct unwind_table *table, struct interner *all)
{
	_cleanup_(vector_freep) struct u32_vector numbers = {};

	vector_reserve(&numbers, table->rules.count);
	vector_foreach(rule, &table->rules)
		vector_push(&numbers, interner_add(all, rule, sizeof(*rule)));
	vector_foreach(row, &table->rows)
		row->rule = numbers.items[row->rule];
}

/* A table's place in a merge: the row that applies, and the offset where it ends. */
struct merge_input {
	const struct row_vector *rows;
	size_t index;
	uint64_t end;
	int rank;
};

static void input_seek(struct merge_input *input, uint64_t offset, const struct unwind_rule *rules)
{
	while ((input->end = row_end(input->rows, input->index, OFFSET_LIMIT)) <= offset)
		input->index++;
	input->rank = rule_rank(&rules[input->rows->items[input->index].rule]);
}

/* Whether the rule of @a is taken rather than that of @b. Among equals, the earlier table wins. */
static bool input_wins(const struct merge_input *a, const struct merge_input *b)
{
	return a->rank != b->rank ? a->rank > b->rank : a < b;
}

/*
 * Adds rows from @at on, and returns where they end. Parts seldom overlap, so the winning input
 * goes on alone for as long as it beats the runner-up and no other input has a new row.
 */
static uint64_t stretch_merge(struct merge_input *inputs, size_t count, uint64_t at,
			      struct unwind_table *sum)
{
	struct merge_input *winner = inputs, *second = NULL;
	uint64_t limit = OFFSET_LIMIT;

	for (struct merge_input *input = inputs; input < inputs + count; input++) {
		if (input->end <= at)
			input_seek(input, at, sum->rules.items);
		if (input_wins(input, winner))
			winner = input;
	}
	for (struct merge_input *input = inputs; input < inputs + count; input++) {
		if (input == winner)
			continue;
		limit = MIN(limit, input->end);
		if (!second || input_wins(input, second))
			second = input;
	}
	do {
		uint32_t rule = winner->rows->items[winner->index].rule;

		if (!sum->rows.count || vector_last(&sum->rows)->rule != rule)
			vector_push(&sum->rows, (struct table_row){ at, rule });
		at = winner->end;
		if (at >= limit)
			return limit;
		input_seek(winner, at, sum->rules.items);
	} while (!second || input_wins(winner, second));
	return at;
}

bool unwind_tables_merge(struct unwind_table *tables, size_t count)
{
	_cleanup_(freep) struct merge_input *inputs = xcalloc(count, sizeof(*inputs));
	_cleanup_(interner_deinit) struct interner all = {};
	struct unwind_table sum = {};
	size_t rows = 0;

	for (size_t i = 0; i < count; i++) {
		rows_renumber(&tables[i], &all);
		inputs[i].rows = &tables[i].rows;
		rows += tables[i].rows.count;
	}
	if (interner_count(&all) <= MAX_FILE_RULES) {
		for (uint32_t i = 0; i < interner_count(&all); i++)
			vector_push(&sum.rules, *(const struct unwind_rule *)interner_get(&all, i));
		vector_reserve(&sum.rows, rows);
		for (uint64_t at = 0; at < OFFSET_LIMIT;)
			at = stretch_merge(inputs, count, at, &sum);
		sum.functions = tables[0].functions;
		tables[0].functions = (struct function_ranges){};
	}
	for (size_t i = 0; i < count; i++)
		unwind_table_deinit(&tables[i]);
	tables[0] = sum;
	return sum.rows.count;
}
