#include "symbolize/unwind_table.h"

#include "base/cleanup.h"
#include "base/interner.h"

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

/* Gives @ret the rows of @table, with the numbers that @all has for its rules. */
static void rows_renumber(const struct unwind_table *table, struct interner *all,
			  struct row_vector *ret)
{
	_cleanup_(vector_freep) struct u32_vector numbers = {};

	vector_reserve(&numbers, table->rules.count);
	vector_foreach(rule, &table->rules)
		vector_push(&numbers, interner_add(all, rule, sizeof(*rule)));
	vector_reserve(ret, table->rows.count);
	vector_foreach(row, &table->rows)
		vector_push(ret, (struct table_row){ row->offset, numbers.items[row->rule] });
}

bool unwind_table_merge(struct unwind_table *table, const struct unwind_table *more)
{
	_cleanup_(vector_freep) struct row_vector below = {}, above = {};
	_cleanup_(interner_deinit) struct interner all = {};

	rows_renumber(table, &all, &below);
	rows_renumber(more, &all, &above);
	if (interner_count(&all) > MAX_FILE_RULES)
		return false;
	table->rules.count = 0;
	for (uint32_t i = 0; i < interner_count(&all); i++)
		vector_push(&table->rules, *(const struct unwind_rule *)interner_get(&all, i));
	rows_overlay(&below, UINT32_MAX + 1UL, &above, table->rules.items, &table->rows);
	return true;
}
