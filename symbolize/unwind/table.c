#include "symbolize/unwind/table.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "symbolize/elf/identity.h"
#include "symbolize/unwind/cfi_rules.h"
#include "symbolize/unwind/gaps.h"
#include "symbolize/unwind/go_rules.h"

static void cfi_add(struct code_map *map, struct elf_file *file,
		    void (*read)(struct cfi_records *, struct elf_file *))
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};

	read(&records, file);
	cfi_rules_add(map, &records);
}

void code_map_add_records(struct code_map *map, struct elf_file *file)
{
	struct go_table go;

	cfi_add(map, file, cfi_records_from_eh_frame);
	/* Go's .debug_frame repeats its table, less the switches between stacks. */
	if (go_table_find(file, &go) == 0)
		go_rules_add(map, file, &go, ALL_ADDRESSES);
	else
		cfi_add(map, file, cfi_records_from_debug_frame);
}

static void row_add(struct unwind_table *table, uint64_t offset, uint32_t rule)
{
	if (offset > UINT32_MAX || offset < vector_last(&table->rows)->offset)
		return;
	if (offset == vector_last(&table->rows)->offset)
		table->rows.count--;
	if (!table->rows.count || vector_last(&table->rows)->rule != rule)
		vector_push(&table->rows, (struct table_row){ offset, rule });
}

static void segment_rows_add(const struct code_map *map, const struct code_segment *segment,
			     struct file_facts *facts, struct unwind_table *table)
{
	uint64_t limit = segment->address + segment->size, last_end = segment->address;
	uint64_t bias = segment->address - segment->offset;

	for (size_t i = vector_upper_bound(&map->ranges, end, segment->address);
	     i < map->ranges.count && map->ranges.items[i].start < limit; i++) {
		const struct code_range *range = &map->ranges.items[i];
		uint64_t start = MAX(range->start, segment->address), end = MIN(range->end, limit);
		const struct unwind_rule *rule = code_map_rule(map, range);

		/* Less than this is the padding between two functions. */
		if (start - last_end >= 64 && last_end != segment->address)
			facts->uncovered += start - last_end;
		if (rule_stops(rule, STOP_UNSUPPORTED))
			facts->unsupported += end - start;
		else
			facts->covered[range->source] += end - start;
		row_add(table, start - bias, range->rule);
		row_add(table, end - bias, 0);
		last_end = end;
	}
	if (last_end == segment->address)
		facts->uncovered += segment->size;
}

static void rows_make(const struct code_map *map, struct file_facts *facts,
		      struct unwind_table *table)
{
	for (uint32_t i = 0; i < interner_count(&map->rules); i++)
		vector_push(&table->rules,
			    *(const struct unwind_rule *)interner_get(&map->rules, i));
	vector_reserve(&table->rows, map->ranges.count + map->ranges.count / 4);
	vector_push(&table->rows, (struct table_row){});
	for (uint32_t i = 0; i < facts->segment_count; i++)
		segment_rows_add(map, &facts->segments[i], facts, table);
}

/* Go's table names its own functions. */
static void functions_list(const struct code_map *map, const struct elf_file *file,
			   struct function_ranges *functions)
{
	bool has_index = cfi_has_index(file);

	vector_foreach(range, &map->ranges) {
		struct function_range *last = functions->count ? vector_last(functions) : NULL;

		if (!range->function || range->source == RULES_FROM_GO ||
		    (range->source == RULES_FROM_EH_FRAME && has_index))
			continue;
		if (last && last->end == range->start && last->function == range->function)
			last->end = range->end;
		else if (functions->count < MAX_FILE_FUNCTIONS)
			vector_push(functions,
				    (struct function_range){ .start = range->start,
							     .end = range->end,
							     .function = range->function });
	}
}

struct partial_table {
	const struct code_map *map;
	struct file_facts facts;
	const struct partial_table_callback *taker;
};

static void partial_table_report(void *context)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = { .is_partial = true };
	struct partial_table *stage = context;

	rows_make(stage->map, &stage->facts, &table);
	stage->taker->take(stage->taker->context, &stage->facts, &table);
}

void unwind_table_build(struct elf_file *file, struct file_facts *facts, struct unwind_table *table,
			const struct partial_table_callback *early)
{
	_cleanup_(code_map_deinit) struct code_map map;

	code_map_init(&map, false);
	elf_identify(file, facts);
	if (elf_is_native(file)) {
		code_map_add_records(&map, file);
		gaps_fill(&map, file, early ? partial_table_report : NULL,
			  &(struct partial_table){ .map = &map, .facts = *facts, .taker = early });
	}
	rows_make(&map, facts, table);
	functions_list(&map, file, &table->functions);
}
