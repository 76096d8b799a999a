#include "symbolize/names/elf_names.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "symbolize/elf/go_table.h"
#include "symbolize/unwind/gaps.h"
#include "symbolize/unwind/table.h"

/* Go's own names are those that its users know; its symbols have suffixes such as ".abi0". */
#define BINDING_GO 0xff

struct query {
	uint64_t address;
	uint64_t offset;
	/* No symbol or function begins or ends strictly between these. */
	uint64_t low;
	uint64_t high;
	struct elf_symbol best;
};

struct queries {
	VECTOR_FIELDS(struct query);
};

static int binding_rank(uint8_t binding)
{
	return binding == STB_LOCAL ? 2 : binding == STB_WEAK;
}

/* The innermost symbol wins, and among aliases the one that a programmer would write. */
static bool is_better(const struct elf_symbol *a, const struct elf_symbol *b)
{
	int order;

	if (!b->name)
		return true;
	order = COMPARE(b->binding == BINDING_GO, a->binding == BINDING_GO);
	order = order ?: COMPARE(b->address, a->address);
	order = order ?: COMPARE(b->is_function, a->is_function);
	order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ?: COMPARE(binding_rank(a->binding), binding_rank(b->binding));
	order = order ?: COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
	return (order ?: strcmp(a->name, b->name)) < 0;
}

/* Notes a boundary with the queries on each side, and returns the first that is not below it. */
static size_t boundary_note(struct queries *queries, uint64_t boundary)
{
	size_t next = boundary ? vector_upper_bound(queries, address, boundary - 1) : 0;

	if (next < queries->count)
		queries->items[next].low = MAX(queries->items[next].low, boundary);
	if (next)
		queries->items[next - 1].high = MIN(queries->items[next - 1].high, boundary);
	return next;
}

static void symbol_offer(const struct elf_symbol *symbol, void *context)
{
	struct queries *queries = context;
	size_t end;

	if (!symbol->size)
		return;
	end = boundary_note(queries, symbol->address + symbol->size);
	for (size_t i = boundary_note(queries, symbol->address); i < end; i++)
		if (is_better(symbol, &queries->items[i].best))
			queries->items[i].best = *symbol;
}

static void go_functions_offer(struct elf_file *file, struct queries *queries)
{
	struct go_function function;
	struct go_table table;

	if (go_table_find(file, &table))
		return;
	for (uint64_t i = 0; i < table.function_count; i++)
		if (go_table_function(&table, i, &function) && !function.frame_sizes.failed)
			symbol_offer(&(struct elf_symbol){ function.name, function.start,
							   function.end - function.start,
							   BINDING_GO, true },
				     queries);
}

/* Returns how many queries are left with neither a symbol nor a function. */
static size_t functions_offer(const struct code_map *map, struct queries *queries)
{
	size_t left = 0;

	vector_foreach(query, queries) {
		const struct code_range *range = code_map_find(map, query->address), *last = range;
		const struct code_range *end = map->ranges.items + map->ranges.count;

		if (query->best.name || query->best.address)
			continue;
		if (!range || !range->function) {
			left++;
			continue;
		}
		while (last + 1 < end && last[1].function == range->function &&
		       last[1].start == last->end)
			last++;
		while (range > map->ranges.items && range[-1].function == range->function &&
		       range[-1].end == range->start)
			range--;
		query->best.address = range->function;
		query->low = MAX(query->low, range->start);
		query->high = MIN(query->high, last->end);
	}
	return left;
}

/* A symbol with no size names only a function that is known to start exactly there. */
static void label_offer(const struct elf_symbol *symbol, void *context)
{
	struct queries *queries = context;

	if (symbol->size || symbol->name[0] == '$' || symbol->name[0] == '.')
		return;
	for (size_t i = vector_upper_bound(queries, address, symbol->address - 2);
	     i < queries->count && queries->items[i].best.address == symbol->address; i++)
		if (!queries->items[i].best.size && is_better(symbol, &queries->items[i].best))
			queries->items[i].best = *symbol;
}

static void unnamed_resolve(struct elf_file *file, struct queries *queries)
{
	_cleanup_(code_map_deinit) struct code_map map;

	code_map_init(&map, true);
	if (!elf_is_native(file) || !functions_offer(&map, queries))
		return;
	code_map_add_records(&map, file);
	if (functions_offer(&map, queries)) {
		/* Filling gaps takes the real rules. */
		code_map_deinit(&map);
		code_map_init(&map, false);
		code_map_add_records(&map, file);
		gaps_fill(&map, file);
		functions_offer(&map, queries);
	}
	elf_symbols_visit(file, label_offer, queries);
}

static int query_compare(const void *a, const void *b)
{
	return COMPARE(((const struct query *)a)->address, ((const struct query *)b)->address);
}

static int offset_compare(const void *a, const void *b)
{
	return COMPARE(((const struct query *)a)->offset, ((const struct query *)b)->offset);
}

static void queries_make(const struct elf_file *file, const struct u64_vector *offsets,
			 struct queries *queries)
{
	vector_foreach(offset, offsets) {
		struct query query = { .offset = *offset };

		vector_foreach(segment, &file->code) {
			if (*offset - segment->p_offset >= segment->p_filesz)
				continue;
			query.address = *offset - segment->p_offset + segment->p_vaddr;
			query.low = segment->p_vaddr;
			query.high = segment->p_vaddr + segment->p_filesz;
		}
		vector_push(queries, query);
	}
	vector_sort(queries, query_compare);
}

/* A boundary was noted only with its nearest query. */
static void boundaries_spread(struct queries *queries)
{
	for (size_t i = 1; i < queries->count; i++) {
		struct query *up = &queries->items[i],
			     *down = &queries->items[queries->count - 1 - i];

		up->low = MAX(up->low, up[-1].low);
		down->high = MIN(down->high, down[1].high);
	}
}

static void range_add(const struct query *query, struct name_list *list)
{
	struct name_range range = { query->offset, query->offset + 1, query->best.address,
				    list->text.count };
	uint64_t taken = list->ranges.count ? vector_last(&list->ranges)->end : 0;
	const char *name = query->best.name ?: "";

	if (query->offset < taken)
		return;
	if (range.function) {
		range.start = MAX(query->offset - (query->address - query->low), taken);
		range.end = query->offset + (query->high - query->address);
	}
	vector_push(&list->ranges, range);
	/* A .symtab spells a symbol's version after an at sign. */
	buffer_append(&list->text, name,
		      MIN(query->best.binding == BINDING_GO ? strlen(name) : strcspn(name, "@"),
			  MAX_NAME_LENGTH));
	vector_push(&list->text, 0);
}

void elf_names_find(struct elf_file *file, const struct u64_vector *offsets, struct name_list *list)
{
	_cleanup_(vector_freep) struct queries queries = {};

	queries_make(file, offsets, &queries);
	go_functions_offer(file, &queries);
	elf_symbols_visit(file, symbol_offer, &queries);
	boundaries_spread(&queries);
	unnamed_resolve(file, &queries);
	vector_sort(&queries, offset_compare);
	vector_foreach(query, &queries)
		range_add(query, list);
}
