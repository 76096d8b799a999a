#include "symbolize/unwind/table.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "symbolize/elf/identity.h"
#include "symbolize/unwind/cfi_rules.h"
#include "symbolize/unwind/gaps.h"
#include "symbolize/unwind/go_rules.h"
#include "symbolize/unwind/planted_returns.h"

/* Adds the records for @parts, and for the functions on each side, which bound the gaps there. */
static void records_add(struct code_map *map, struct elf_file *file, const struct ranges *parts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records eh_frame = {}, debug_frame = {};
	struct go_table go;

	if (parts && cfi_has_index(file)) {
		cfi_records_in(&eh_frame, file, parts);
	} else {
		cfi_records_from_eh_frame(&eh_frame, file);
		cfi_records_keep(&eh_frame, parts);
	}
	cfi_rules_add(map, &eh_frame, parts);
	/* Go's .debug_frame repeats its table, less the switches between stacks. */
	if (go_table_find(file, &go) == 0)
		return go_rules_add(map, file, &go, parts);
	cfi_records_from_debug_frame(&debug_frame, file);
	cfi_records_keep(&debug_frame, parts);
	cfi_rules_add(map, &debug_frame, parts);
}

void code_map_add_records(struct code_map *map, struct elf_file *file)
{
	records_add(map, file, NULL);
}

bool elf_is_read_in_parts(const struct elf_file *file)
{
	uint64_t size = 0;

	vector_foreach(segment, &file->code)
		size += segment->p_filesz;
	return size >= LARGE_CODE;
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

/* What the map has no range for gets the rule with the number @missing. */
static void segment_rows_add(const struct code_map *map, const struct code_segment *segment,
			     uint32_t missing, struct file_facts *facts, struct unwind_table *table)
{
	uint64_t limit = segment->address + segment->size, last_end = segment->address;
	uint64_t bias = segment->address - segment->offset;

	row_add(table, segment->offset, missing);
	for (size_t i = vector_upper_bound(&map->ranges, end, segment->address);
	     i < map->ranges.count && map->ranges.items[i].start < limit; i++) {
		const struct code_range *range = &map->ranges.items[i];
		uint64_t start = MAX(range->start, segment->address), end = MIN(range->end, limit);
		const struct unwind_rule *rule = code_map_rule(map, range);

		row_add(table, start - bias, range->rule);
		row_add(table, end - bias, missing);
		if (rule_stops(rule, STOP_NONE))
			continue;
		/* Less than this is the padding between two functions. */
		if (start - last_end >= 64 && last_end != segment->address)
			facts->uncovered += start - last_end;
		if (rule_stops(rule, STOP_UNSUPPORTED))
			facts->unsupported += end - start;
		else
			facts->covered[range->source] += end - start;
		last_end = end;
	}
	row_add(table, limit - bias, 0);
	if (last_end == segment->address)
		facts->uncovered += segment->size;
}

static void rows_make(const struct code_map *map, uint32_t missing, struct file_facts *facts,
		      struct unwind_table *table)
{
	for (uint32_t i = 0; i < interner_count(&map->rules); i++)
		vector_push(&table->rules,
			    *(const struct unwind_rule *)interner_get(&map->rules, i));
	vector_reserve(&table->rows, map->ranges.count + map->ranges.count / 4);
	vector_push(&table->rows, (struct table_row){});
	for (uint32_t i = 0; i < facts->segment_count; i++)
		segment_rows_add(map, &facts->segments[i], missing, facts, table);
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

void unwind_table_build(struct elf_file *file, struct file_facts *facts, struct unwind_table *table)
{
	_cleanup_(code_map_deinit) struct code_map map;

	code_map_init(&map, false);
	if (!facts->format)
		elf_identify(file, facts);
	if (elf_is_native(file)) {
		code_map_add_records(&map, file);
		gaps_fill(&map, file);
		planted_returns_mark(&map, file, true);
	}
	rows_make(&map, 0, facts, table);
	functions_list(&map, file, &table->functions);
}

/* A function outside the blocks may lack a correction that depends on its own neighbours. */
static void neighbours_drop(struct code_map *map, const struct ranges *blocks)
{
	size_t kept = 0, next = 0;

	vector_foreach(range, &map->ranges) {
		while (next < blocks->count && blocks->items[next].end <= range->start)
			next++;
		if (range->source >= RULES_FROM_CODE ||
		    (next < blocks->count && blocks->items[next].first < range->end))
			map->ranges.items[kept++] = *range;
	}
	map->ranges.count = kept;
}

void unwind_table_build_part(struct elf_file *file, const struct file_facts *facts,
			     const struct u64_vector *addresses, struct unwind_table *table)
{
	_cleanup_(vector_freep) struct ranges blocks = {};
	_cleanup_(code_map_deinit) struct code_map map;
	struct file_facts counted = *facts;
	uint32_t unread;

	code_map_init(&map, false);
	unread = interner_add(&map.rules, &RULE_UNREAD, sizeof(struct unwind_rule));
	vector_foreach(address, addresses) {
		uint64_t first = *address - *address % PART_BLOCK_SIZE;

		ranges_add(&blocks, (struct range){ first, first + PART_BLOCK_SIZE });
	}
	if (blocks.count) {
		/* Whether the entry point has CFI says how to treat the gaps. */
		ranges_add(&blocks, range_of_one(file->header.e_entry));
		records_add(&map, file, &blocks);
		gaps_fill_near(&map, file, addresses);
		planted_returns_mark(&map, file, false);
		neighbours_drop(&map, &blocks);
	}
	rows_make(&map, unread, &counted, table);
	functions_list(&map, file, &table->functions);
}
