#include "symbolize/names/symbols.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "symbolize/names/stubs.h"
#include "symbolize/unwind/cfi_rules.h"
#include "symbolize/unwind/table.h"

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

#define BINDING_NOP 0xfd
#define MAX_TRAMPOLINE_SIZE 32

/* The size is tested first, so that most names are never read from the file. */
static bool is_trampoline(const struct elf_symbol *symbol)
{
	return symbol->size <= MAX_TRAMPOLINE_SIZE && symbol->binding != BINDING_NOP &&
	       (text_equal(symbol->name, "__restore_rt") ||
		text_equal(symbol->name, "__kernel_rt_sigreturn"));
}

/*
 * Whether the symbol, with the byte before it, reaches into the range of a query. The ranges narrow
 * as symbols come, so soon few do.
 */
static bool is_near_query(const struct elf_symbol *symbol, const struct queries *queries)
{
	size_t next = vector_upper_bound(queries, spot.address, symbol->address);

	return (next && queries->items[next - 1].spot.high >= symbol->address) ||
	       (next < queries->count &&
		queries->items[next].spot.low < symbol->address + symbol->size);
}

static void symbol_offer(const struct elf_symbol *symbol, void *context)
{
	struct queries *queries = context;
	size_t end;

	if (!is_near_query(symbol, queries))
		return;
	/*
	 * A signal handler returns to its trampoline's start, and a frame lies a byte before that.
	 */
	if (is_trampoline(symbol))
		symbol_offer(&(struct elf_symbol){ .name = symbol->name,
						   .address = symbol->address - 1,
						   .size = 1,
						   .binding = BINDING_NOP },
			     queries);
	if (!symbol->size)
		return;
	end = boundary_note(queries, symbol->address + symbol->size);
	for (size_t i = boundary_note(queries, symbol->address); i < end; i++)
		if (is_better(symbol, &queries->items[i].best))
			queries->items[i].best = *symbol;
}

/* Returns how many queries are left with neither a symbol nor a function. */
static size_t functions_offer(const struct code_map *map, struct queries *queries)
{
	size_t left = 0;

	vector_foreach(query, queries) {
		const struct code_range *range = code_map_find(map, query->spot.address),
					*last = range;

		if (query->best.name || query->best.address)
			continue;
		if (!range || !range->function) {
			left += !query->is_guess;
			continue;
		}
		while (last < vector_last(&map->ranges) && last[1].function == range->function &&
		       last[1].start == last->end)
			last++;
		while (range > map->ranges.items && range[-1].function == range->function &&
		       range[-1].end == range->start)
			range--;
		query->best.address = range->function;
		spot_narrow(&query->spot, range->start, last->end);
	}
	return left;
}

/* A symbol with no size names only a function that is known to start exactly there. */
static void label_offer(const struct elf_symbol *symbol, void *context)
{
	struct queries *queries = context;

	if (symbol->size || symbol->name[0] == '$' || symbol->name[0] == '.')
		return;
	/* The byte before it is a trampoline's own, and else another function's. */
	for (size_t i = vector_upper_bound(queries, spot.address, symbol->address - 2);
	     i < queries->count; i++) {
		struct query *query = &queries->items[i];

		if (query->best.address != symbol->address &&
		    query->spot.address >= symbol->address)
			break;
		if (query->best.address == symbol->address && !query->best.size &&
		    is_better(symbol, &query->best))
			query->best = *symbol;
	}
}

/* Read-ahead queries that hit no function would separate the queries of one function. */
static void wrong_guesses_drop(struct queries *queries)
{
	size_t kept = 0;

	vector_foreach(query, queries)
		if (!query->is_guess || query->best.address)
			queries->items[kept++] = *query;
	queries->count = kept;
}

/* Returns how many queries are left, as functions_offer() does. */
static size_t functions_look_up(const struct elf_file *file, struct queries *queries)
{
	_cleanup_(vector_freep) struct u64_vector addresses = {};
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	_cleanup_(code_map_deinit) struct code_map map;

	vector_foreach(query, queries)
		if (!query->best.name && !query->best.address)
			vector_push(&addresses, query->spot.address);
	cfi_records_near(&records, file, &addresses);
	code_map_init(&map, true);
	cfi_rules_add(&map, &records, NULL);
	return functions_offer(&map, queries);
}

static void table_build(struct elf_file *file, const struct queries *queries,
			struct unwind_table *table)
{
	_cleanup_(vector_freep) struct u64_vector addresses = {};
	struct file_facts facts = {};

	if (!elf_is_read_in_parts(file))
		return unwind_table_build(file, &facts, table);
	vector_foreach(query, queries)
		if (!query->best.name && !query->best.address && !query->is_guess)
			vector_push(&addresses, query->spot.address);
	unwind_table_build_part(file, &facts, &addresses, table);
}

static void functions_find(struct elf_file *file, const struct function_ranges *known,
			   struct queries *queries)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};

	if (!elf_is_native(file) || !functions_look_up(file, queries))
		return;
	if (!known) {
		table_build(file, queries, &table);
		known = &table.functions;
	}
	vector_foreach(query, queries) {
		size_t count = vector_upper_bound(known, start, query->spot.address);
		const struct function_range *range = count ? &known->items[count - 1] : NULL;

		if (query->best.name || query->best.address || !range ||
		    query->spot.address >= range->end)
			continue;
		query->best.address = range->function;
		spot_narrow(&query->spot, range->start, range->end);
	}
}

static void tables_visit(struct elf_file *const *files, size_t count,
			 void (*visit)(const struct elf_symbol *, void *), struct queries *queries)
{
	for (size_t i = 0; i < count; i++)
		elf_symbols_visit(files[i], files[0], visit, queries);
}

void symbols_resolve(struct elf_file *const *files, size_t count,
		     const struct function_ranges *functions, struct queries *queries)
{
	bool has_unnamed = false;

	tables_visit(files, count, symbol_offer, queries);
	boundaries_spread(queries);
	stubs_resolve(files[0], queries);
	vector_foreach(query, queries)
		has_unnamed |= !query->best.name;
	if (!has_unnamed)
		return;
	functions_find(files[0], functions, queries);
	wrong_guesses_drop(queries);
	tables_visit(files, count, label_offer, queries);
	vdso_bodies_resolve(files[0], queries);
}

/*
 * DWARF's symbol for a C++ or Rust function, if the symbol table gave another. The aliases of a C
 * function are only spellings, and DWARF's is seldom the one that users know.
 */
static const char *dwarf_alias(const struct queries *queries, const struct query *query)
{
	const char *symbol = interner_get(&queries->strings,
					  query->frames.count ? query->frames.items[0].symbol : 0);

	return query->best.name && (text_after(symbol, "_Z") || text_after(symbol, "_R")) &&
			       !text_after(query->best.name, symbol) ?
		       symbol :
		       NULL;
}

static void dwarf_alias_offer(const struct elf_symbol *symbol, void *context)
{
	struct queries *queries = context;

	for (size_t i = vector_upper_bound(queries, spot.address, symbol->address - 1);
	     i < queries->count && queries->items[i].best.address == symbol->address; i++)
		if (text_equal(symbol->name, dwarf_alias(queries, &queries->items[i]) ?: ""))
			queries->items[i].best.name = symbol->name;
}

void symbols_follow_dwarf(struct elf_file *const *files, size_t count, struct queries *queries)
{
	bool has_alias = false;

	vector_foreach(query, queries)
		has_alias |= dwarf_alias(queries, query) != NULL;
	if (has_alias)
		tables_visit(files, count, dwarf_alias_offer, queries);
}
