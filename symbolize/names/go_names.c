#include "symbolize/names/go_names.h"

#include "base/macros.h"
#include "symbolize/elf/go_table.h"

/* Where runtime.moduledata has its field gofunc moves between releases, within these bounds. */
#define FIRST_DATA_FIELD 304
#define LAST_DATA_FIELD 400

/*
 * A field is taken for gofunc if the first inlined calls of this many functions are valid through
 * it.
 */
#define CHECKED_FUNCTIONS 32

struct go_namer {
	struct go_table table;
	struct cursor data; /* of all functions; failed if it was not found */
	struct queries *queries;
};

struct inlined_call {
	const char *name;
	uint32_t site; /* the offset of an instruction that is at the call's line */
	uint32_t start_line;
};

/* Looks @address up in a table of @function, and narrows @spot to where the value holds. */
static int64_t value_at(const struct go_table *table, const struct go_function *function,
			struct cursor values, uint64_t address, struct spot *spot)
{
	struct go_pc_range range = {};

	while (go_pc_range_next(table, function, &values, &range)) {
		if (address >= range.end)
			continue;
		if (spot)
			spot_narrow(spot, range.start, range.end);
		return range.value;
	}
	if (spot)
		spot_narrow(spot, range.end, UINT64_MAX);
	return -1;
}

/*
 * runtime.inlinedCall is funcID with padding, name, parentPc and startLine. Before Go 1.20 it is
 * parent with funcID, file, line, name and parentPc.
 */
static bool call_read(const struct go_namer *namer, const struct go_function *function,
		      uint64_t index, struct inlined_call *ret)
{
	bool is_new = namer->table.has_start_line;
	struct cursor record = cursor_at(namer->data, function->calls + index * (is_new ? 16 : 20));
	uint32_t padding = cursor_u32(&record) >> (is_new ? 8 : 24), offset;
	struct cursor name;

	cursor_bytes(&record, is_new ? 0 : 8);
	offset = cursor_u32(&record);
	ret->site = cursor_u32(&record);
	ret->start_line = is_new ? cursor_u32(&record) : 0;
	name = cursor_at(namer->table.names, offset);
	ret->name = cursor_string(&name);
	return !record.failed && !padding && *ret->name && (!offset || !ret->name[-1]) &&
	       ret->site < function->end - function->start;
}

static bool data_is_plausible(const struct go_namer *namer)
{
	struct go_function function;
	struct inlined_call call;
	size_t checked = 0;

	for (uint64_t i = 0; i < namer->table.function_count && checked < CHECKED_FUNCTIONS; i++) {
		if (!go_table_function(&namer->table, i, &function) || function.calls == UINT32_MAX)
			continue;
		if (!call_read(namer, &function, 0, &call))
			return false;
		checked++;
	}
	return checked;
}

static void data_find(struct go_namer *namer, const struct elf_file *file)
{
	uint64_t module = go_module_find(file, &namer->table);

	for (uint64_t field = FIRST_DATA_FIELD; module && field <= LAST_DATA_FIELD; field += 8) {
		namer->data = elf_memory_at(file, elf_pointer_at(file, module + field));
		if (data_is_plausible(namer))
			return;
	}
	namer->data = cursor_over(NULL, 0);
}

static struct name_frame frame_at(const struct go_namer *namer, const struct go_function *function,
				  uint64_t address, struct spot *spot)
{
	const struct go_table *table = &namer->table;
	int64_t file = value_at(table, function, function->files, address, spot);
	int64_t line = value_at(table, function, function->lines, address, spot);
	struct cursor entry = cursor_at(table->units, 4 * (function->unit + (uint64_t)file));
	struct cursor path = cursor_at(table->files, cursor_u32(&entry));

	if (file < 0 || line < 0 || entry.failed)
		return (struct name_frame){};
	return (struct name_frame){
		.file = queries_add_string(namer->queries, cursor_string(&path)), .line = line
	};
}

static void frames_reverse(struct query *query)
{
	for (size_t i = 0, j = query->frames.count - 1; i < j; i++, j--) {
		struct name_frame frame = query->frames.items[i];

		query->frames.items[i] = query->frames.items[j];
		query->frames.items[j] = frame;
	}
}

static void query_resolve(const struct go_namer *namer, const struct go_function *function,
			  struct query *query)
{
	uint64_t address = query->spot.address;
	struct spot *spot = &query->spot;

	query->best = (struct elf_symbol){
		.name = function->name,
		.address = function->start,
		.size = function->end - function->start,
		.binding = BINDING_GO,
		.is_function = true,
	};
	spot_narrow(spot, function->start, function->end);
	for (;; spot = NULL) {
		int64_t index = value_at(&namer->table, function, function->inlined, address, spot);
		struct name_frame frame = frame_at(namer, function, address, spot);
		struct inlined_call call = { .name = function->name,
					     .start_line = function->start_line };

		/* A line that may be that of an inlined function must not pass for its caller's. */
		if (query->frames.count == MAX_INLINE_DEPTH ||
		    (index >= 0 && !call_read(namer, function, index, &call))) {
			query->frames.count = 0;
			return;
		}
		frame.symbol = queries_add_string(namer->queries, call.name);
		frame.start_line = call.start_line;
		vector_push(&query->frames, frame);
		if (index < 0)
			break;
		address = function->start + call.site;
	}
	frames_reverse(query);
}

void go_names_resolve(struct elf_file *file, struct queries *queries)
{
	struct go_namer namer = { .queries = queries };
	struct go_function function;

	if (go_table_find(file, &namer.table))
		return;
	data_find(&namer, file);
	vector_foreach(query, queries) {
		uint64_t address = query->spot.address;

		if (go_table_function(&namer.table, go_table_search(&namer.table, address),
				      &function) &&
		    !function.frame_sizes.failed && address >= function.start &&
		    address < function.end)
			query_resolve(&namer, &function, query);
	}
}
