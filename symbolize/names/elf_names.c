#include "symbolize/names/elf_names.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/macros.h"

#include "symbolize/names/demangle.h"
#include "symbolize/names/dwarf_names.h"
#include "symbolize/names/go_names.h"
#include "symbolize/names/symbols.h"
#include "symbolize/unwind/cfi_records.h"

/* What one read adds to the offsets that it was asked for. */
#define MAX_READ_AHEAD_LINES 4096
#define MAX_NEIGHBOURS 32768
#define NEIGHBOURHOOD 8192
#define FUNCTION_ALIGNMENT 16

static int address_compare(const void *a, const void *b)
{
	return COMPARE(((const struct query *)a)->spot.address,
		       ((const struct query *)b)->spot.address);
}

static int offset_compare(const void *a, const void *b)
{
	return COMPARE(((const struct query *)a)->offset, ((const struct query *)b)->offset);
}

static bool has_dwarf(const struct elf_file *file)
{
	return file &&
	       (elf_has_section(file, ".debug_info") || elf_has_section(file, ".zdebug_info"));
}

static void query_add(const struct elf_file *file, struct query query, struct queries *queries)
{
	vector_foreach(segment, &file->code)
		if (query.offset - segment->p_offset < segment->p_filesz)
			query.spot = (struct spot){ .address = query.offset - segment->p_offset +
							       segment->p_vaddr,
						    .low = segment->p_vaddr,
						    .high = segment->p_vaddr + segment->p_filesz };
	if (query.spot.high || !query.is_guess)
		vector_push(queries, query);
}

static void guess_add(const struct elf_file *file, uint64_t address, struct queries *queries)
{
	const GElf_Phdr *segment = elf_code_segment(file, address);

	if (segment)
		query_add(file,
			  (struct query){ .offset = address - segment->p_vaddr + segment->p_offset,
					  .is_guess = true },
			  queries);
}

/*
 * Reads ahead around each query, since functions that run together tend to lie together. One
 * address stands for a function that has CFI, and elsewhere each aligned address is tried.
 */
static void neighbours_add(const struct elf_file *file, struct queries *queries)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	_cleanup_(vector_freep) struct ranges parts = {};
	size_t limit = queries->count + MAX_NEIGHBOURS, next = 0;

	vector_foreach(query, queries) {
		uint64_t first = query->spot.address / NEIGHBOURHOOD * NEIGHBOURHOOD;

		if (query->spot.high && first < first + NEIGHBOURHOOD)
			ranges_add(&parts, (struct range){ first, first + NEIGHBOURHOOD });
	}
	if (elf_is_native(file))
		cfi_records_in(&records, file, &parts);
	vector_foreach(part, &parts) {
		for (uint64_t at = part->first; at < part->end && queries->count < limit;) {
			const struct cfi_function *functions = records.functions.items;

			while (next < records.functions.count && functions[next].end <= at)
				next++;
			guess_add(file, at, queries);
			at = next < records.functions.count && functions[next].start <= at ?
				     ROUND_UP(MIN(functions[next].end, part->end),
					      FUNCTION_ALIGNMENT) :
				     at + FUNCTION_ALIGNMENT;
		}
	}
}

static void queries_make(const struct name_sources *sources, const struct u64_vector *offsets,
			 struct queries *queries)
{
	interner_add_string(&queries->strings, "");
	vector_foreach(offset, offsets)
		query_add(sources->program, (struct query){ .offset = *offset }, queries);
	if (sources->reads_ahead && !has_dwarf(sources->program) && !has_dwarf(sources->debug))
		neighbours_add(sources->program, queries);
	vector_sort(queries, address_compare);
}

void elf_names_init(struct elf_names *names, const struct name_sources *sources,
		    const struct u64_vector *offsets)
{
	struct cursor mini = elf_section(sources->program, ".gnu_debugdata").data;

	*names = (struct elf_names){ .sources = *sources,
				     .tables = { sources->program },
				     .table_count = 1 };
	if (sources->debug)
		names->tables[names->table_count++] = sources->debug;
	if (!mini.failed && !elf_file_init_any(&names->mini, mini.position, cursor_left(&mini)))
		names->tables[names->table_count++] = &names->mini;
	queries_make(sources, offsets, &names->queries);
	go_names_resolve(sources->program, &names->queries);
	symbols_resolve(names->tables, names->table_count, sources->functions, &names->queries);
}

void elf_names_deinit(struct elf_names *names)
{
	vector_foreach(query, &names->queries)
		vector_free(&query->frames);
	vector_free(&names->queries);
	interner_deinit(&names->queries.strings);
	vector_free(&names->names);
	elf_file_deinit(&names->mini);
}

int elf_names_add_dwarf(struct elf_names *names, struct dwarf_session *session)
{
	const struct name_sources *sources = &names->sources;
	struct elf_file *debug = has_dwarf(sources->debug) ? sources->debug : sources->program;
	bool is_wanted = false;
	int err;

	vector_foreach(query, &names->queries)
		is_wanted |= !query_is_final(query);
	if (!is_wanted || !has_dwarf(debug))
		return -ENOENT;
	err = dwarf_names_resolve(session,
				  &(struct dwarf_sources){ .program = sources->program,
							   .debug = debug,
							   .shared = sources->shared,
							   .split = sources->split },
				  sources->reads_ahead ? MAX_READ_AHEAD_LINES : 0, &names->queries);
	if (err)
		return err;
	vector_sort(&names->queries, address_compare);
	symbols_follow_dwarf(names->tables, names->table_count, &names->queries);
	return 0;
}

static const char *string_get(const struct elf_names *names, uint32_t number)
{
	return interner_get(&names->queries.strings, number);
}

static uint32_t name_of(struct elf_names *names, uint32_t symbol, uint8_t binding)
{
	_cleanup_(vector_freep) struct buffer name = {};
	uint64_t *known = u64_vector_at(&names->names, 2UL * symbol + (binding == BINDING_STUB));

	if (*known || !symbol)
		return *known;
	if (binding == BINDING_GO)
		demangle_go(string_get(names, symbol), names->sources.style, &name);
	else
		demangle(string_get(names, symbol), names->sources.style, &name);
	if (binding == BINDING_STUB)
		buffer_append_string(&name, "@plt");
	*known = name.count ? queries_add_string(&names->queries, buffer_string(&name)) : symbol;
	return *known;
}

/* The symbol table names the outermost frame, so that it is the same with and without DWARF. */
static uint32_t outer_symbol(struct elf_names *names, const struct query *query)
{
	const char *name = query->best.name;

	if (!name)
		return query->frames.count ? query->frames.items[0].symbol : 0;
	if (query->best.binding == BINDING_GO)
		return queries_add_string(&names->queries, name);
	/* A .symtab spells a symbol's version after an at sign. */
	return interner_add(&names->queries.strings, name,
			    MIN(strcspn(name, "@"), MAX_SYMBOL_LENGTH));
}

static void frame_add(struct elf_names *names, const struct query *query, struct name_frame frame,
		      struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer symbol = {};

	frame.name = name_of(names, frame.symbol, query->best.binding);
	buffer_append_string(&symbol, string_get(names, frame.symbol));
	if (query->best.binding == BINDING_STUB)
		buffer_append_string(&symbol, "@plt");
	name_list_add_frame(list, &(struct source_frame){
					  .name = string_get(names, frame.name),
					  .symbol = buffer_string(&symbol),
					  .file = string_get(names, frame.file),
					  .line = frame.line,
					  .start_line = frame.start_line,
				  });
}

/* Made inert, a byte may become three. The outermost frame may be of any size. */
static size_t depth_that_fits(struct elf_names *names, const struct query *query)
{
	size_t size = 3UL * MAX_NAME_LENGTH, depth = 1;

	for (; depth < query->frames.count; depth++) {
		const struct name_frame *frame = &query->frames.items[depth];
		uint32_t texts[] = { name_of(names, frame->symbol, query->best.binding),
				     frame->symbol, frame->file };

		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			size += MIN(3 * interner_size(&names->queries.strings, texts[i]),
				    MAX_NAME_LENGTH);
		if (size > MAX_RANGE_TEXT)
			break;
	}
	return depth;
}

static void range_add(struct elf_names *names, const struct query *query, struct name_list *list)
{
	uint64_t taken = list->ranges.count ? vector_last(&list->ranges)->end : 0;
	struct name_frame outer =
		query->frames.count ? query->frames.items[0] : (struct name_frame){};
	uint64_t start = query->offset, end = start + 1;
	const struct spot *spot = &query->spot;

	if (query->offset < taken || (query->is_guess && !query->best.address))
		return;
	if (query->best.address && spot->high > spot->address) {
		start = MAX(query->offset - (spot->address - spot->low), taken);
		end = query->offset + (spot->high - spot->address);
	}
	name_list_add_range(list, start, end, query->best.address);
	for (size_t i = depth_that_fits(names, query); i > 1; i--)
		frame_add(names, query, query->frames.items[i - 1], list);
	outer.symbol = outer_symbol(names, query);
	if (outer.symbol || query->frames.count)
		frame_add(names, query, outer, list);
}

void elf_names_list(struct elf_names *names, struct name_list *list)
{
	vector_sort(&names->queries, offset_compare);
	vector_foreach(query, &names->queries)
		range_add(names, query, list);
	vector_sort(&names->queries, address_compare);
}
