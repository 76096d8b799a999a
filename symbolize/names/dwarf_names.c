/* Reads only the DWARF units that hold a query, and in them only the scopes that do. */
#include "symbolize/names/dwarf_names.h"

#include <dwarf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"

#define MAX_SCOPE_DEPTH 1024
#define MAX_ORIGINS 16
#define NEARBY_ROWS 512

/* libdw frees nothing until it ends, so it is begun anew after this many rows of line tables. */
#define ROWS_PER_SESSION 400000

/* One pass over the units. */
struct pass {
	struct dwarf_session *session;
	struct split_finder split_finder;
	struct queries read_ahead; /* nearby lines, which join the queries at the end */
	size_t read_ahead_left;
};

struct unit {
	const struct elf_file *program;
	struct queries *queries;
	Dwarf_Die die;
	struct split_unit *split; /* which has the scopes of a skeleton unit, or NULL */
	uint64_t offset;
	const char *directory;
	Dwarf_Files *files;
	Dwarf_Lines *lines;
	size_t rows;
	struct u32_vector claimed;
	size_t unplaced;       /* claimed queries that are in no function yet */
	uint64_t discarded_to; /* see range_is_live() */
	bool is_thorough;
};

/* A linker leaves the DWARF of a function that it discards, at address 0. */
static bool range_is_kept(uint64_t start, uint64_t end)
{
	return start >= sizeof(Elf32_Ehdr) && start < end;
}

/* The lines of a discarded function are mixed with those of any real code below its size. */
static bool range_is_live(struct unit *unit, uint64_t start, uint64_t end)
{
	if (!start)
		unit->discarded_to = MAX(unit->discarded_to, end);
	return range_is_kept(start, end) && elf_code_segment(unit->program, start);
}

static uint32_t path_add(struct unit *unit, const char *path)
{
	_cleanup_(freep) char *joined = NULL;
	const char *rest;

	if (!path || text_equal(path, "???"))
		return 0;
	rest = unit->directory ? text_after(path, unit->directory) : "/";
	if (*path != '/' && (!rest || *rest != '/'))
		joined = xasprintf("%s/%s", unit->directory, path);
	return queries_add_string(unit->queries, joined ?: path);
}

/* libdw 0.188 would look for DWARF 5's references to a shared file in the file that has them. */
static Dwarf_Die *reference_follow(Dwarf_Attribute *reference, Dwarf_Die *ret)
{
	Dwarf_Off offset = 0;

	if (!reference ||
	    (reference->form != DW_FORM_ref_sup4 && reference->form != DW_FORM_ref_sup8))
		return dwarf_formref_die(reference, ret);
	memcpy(&offset, reference->valp, reference->form == DW_FORM_ref_sup4 ? 4 : 8);
	return dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(reference->cu)), offset, ret);
}

static Dwarf_Attribute *inherited(Dwarf_Die *die, unsigned int name, Dwarf_Attribute *ret)
{
	Dwarf_Die origin;

	for (int i = 0; die && i < MAX_ORIGINS; i++) {
		if (dwarf_attr(die, name, ret))
			return ret;
		die = reference_follow(dwarf_attr(die, DW_AT_abstract_origin, ret) ?:
					       dwarf_attr(die, DW_AT_specification, ret),
				       &origin);
	}
	return NULL;
}

static const char *inherited_string(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(inherited(die, name, &attribute));
}

static uint64_t own_number(Dwarf_Die *die, unsigned int name, uint64_t none)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? none : value;
}

/* The frame's file and line are those of the call. */
static struct name_frame frame_read(struct unit *unit, Dwarf_Die *die)
{
	const char *symbol = inherited_string(die, DW_AT_linkage_name)		    ?:
				     inherited_string(die, DW_AT_MIPS_linkage_name) ?:
				     inherited_string(die, DW_AT_name);
	struct name_frame frame = { .line = own_number(die, DW_AT_call_line, 0) };
	Dwarf_Attribute attribute;
	Dwarf_Word start_line = 0;

	dwarf_formudata(inherited(die, DW_AT_decl_line, &attribute), &start_line);
	frame.start_line = start_line;
	frame.symbol = queries_add_string(unit->queries, symbol);
	frame.file = path_add(unit, dwarf_filesrc(unit->files,
						  own_number(die, DW_AT_call_file, UINT32_MAX),
						  NULL, NULL));
	return frame;
}

static void frame_push(struct unit *unit, struct query *query, const struct name_frame *frame)
{
	if (query->frames.count) {
		vector_last(&query->frames)->file = frame->file;
		vector_last(&query->frames)->line = frame->line;
		query->is_cut = !frame->symbol || query->frames.count == MAX_INLINE_DEPTH;
	} else {
		unit->unplaced--;
	}
	if (!query->is_cut)
		vector_push(&query->frames, (struct name_frame){ .symbol = frame->symbol,
								 .start_line = frame->start_line });
}

static ptrdiff_t scope_ranges(const struct unit *unit, Dwarf_Die *die, ptrdiff_t next,
			      Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
	return unit->split ? split_ranges(&unit->split->addresses, die, next, base, start, end) :
			     dwarf_ranges(die, next, base, start, end);
}

/* Gives a frame to each query in @die that has @depth so far. Returns whether there was one. */
static bool function_enter(struct unit *unit, Dwarf_Die *die, size_t depth)
{
	struct queries *queries = unit->queries;
	Dwarf_Addr base, start, end;
	struct name_frame frame;
	bool is_entered = false;

	for (ptrdiff_t next = 0; (next = scope_ranges(unit, die, next, &base, &start, &end)) > 0;) {
		size_t last;

		if (!range_is_live(unit, start, end))
			continue;
		last = boundary_note(queries, end);
		for (size_t i = boundary_note(queries, start); i < last; i++) {
			struct query *query = &queries->items[i];

			if (query->unit != unit->offset)
				continue;
			/* Of functions folded into one, the last provides the lines. */
			if (!depth && query->frames.count && !unit->is_thorough) {
				query->frames.count = query->is_cut = 0;
				unit->unplaced++;
			}
			if (query->frames.count != depth || query->is_cut)
				continue;
			if (!is_entered)
				frame = frame_read(unit, die);
			is_entered = true;
			frame_push(unit, query, &frame);
			query->best.address = query->best.address ?: start;
		}
	}
	return is_entered;
}

static bool holds_code(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
	       tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* @depth is the number of frames that @scope is inside of. */
static void scope_visit(struct unit *unit, Dwarf_Die *scope, size_t depth, size_t nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_SCOPE_DEPTH || dwarf_child(scope, &die))
		return;
	do {
		int tag = dwarf_tag(&die);
		bool is_function = tag == (depth ? DW_TAG_inlined_subroutine : DW_TAG_subprogram);

		if (is_function && function_enter(unit, &die, depth))
			scope_visit(unit, &die, depth + 1, nesting + 1);
		else if (holds_code(tag) || (unit->is_thorough && !depth))
			scope_visit(unit, &die, depth, nesting + 1);
	} while ((depth || unit->unplaced || !unit->is_thorough) &&
		 dwarf_siblingof(&die, &die) == 0);
}

static uint64_t row_address(const struct unit *unit, size_t index)
{
	Dwarf_Addr address = UINT64_MAX;

	dwarf_lineaddr(dwarf_onesrcline(unit->lines, index), &address);
	return address;
}

/* The first row past @address. */
static size_t row_after(const struct unit *unit, uint64_t address)
{
	size_t low = 0, high = unit->rows;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (row_address(unit, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void line_find(struct unit *unit, struct query *query)
{
	size_t next = row_after(unit, query->spot.address);
	Dwarf_Line *row = dwarf_onesrcline(unit->lines, next - 1);
	bool is_end = true;
	int line = 0;

	spot_narrow(&query->spot, row_address(unit, next - 1), row_address(unit, next));
	dwarf_lineendsequence(row, &is_end);
	if (is_end || query->is_cut || query->spot.low < unit->discarded_to)
		return;
	if (!query->frames.count)
		vector_push(&query->frames, (struct name_frame){});
	dwarf_lineno(row, &line);
	vector_last(&query->frames)->line = line;
	vector_last(&query->frames)->file = path_add(unit, dwarf_linesrc(row, NULL, NULL));
}

static bool query_is_unclaimed(const struct query *query)
{
	return !query->unit && !query_is_final(query);
}

static void queries_claim(struct unit *unit)
{
	struct queries *queries = unit->queries;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0;
	     (next = dwarf_ranges(&unit->die, next, &base, &start, &end)) > 0;) {
		size_t last;

		if (!range_is_live(unit, start, end))
			continue;
		last = boundary_note(queries, end);
		for (size_t i = boundary_note(queries, start); i < last; i++) {
			if (!query_is_unclaimed(&queries->items[i]))
				continue;
			queries->items[i].unit = unit->offset;
			vector_push(&unit->claimed, i);
		}
	}
}

static void claimed_resolve(struct unit *unit)
{
	Dwarf_Die *root = unit->split ? &unit->split->die : &unit->die;

	unit->unplaced = unit->claimed.count;
	unit->is_thorough = false;
	scope_visit(unit, root, 0, 0);
	/* Lambdas and methods may be defined inside a type or another function. */
	unit->is_thorough = true;
	if (unit->unplaced)
		scope_visit(unit, root, 0, 0);
	vector_foreach(index, &unit->claimed)
		line_find(unit, &unit->queries->items[*index]);
}

/* The lines around each claimed query, as far as its symbol and its unit go. */
static void read_ahead_list(const struct unit *unit, size_t limit, struct queries *read_ahead)
{
	uint64_t done = 0;

	boundaries_spread(unit->queries);
	vector_foreach(query, unit->queries) {
		size_t middle = query->unit == unit->offset && query->best.address ?
					row_after(unit, query->spot.address) :
					0;

		for (size_t row = middle - MIN(middle, NEARBY_ROWS);
		     middle && row < middle + NEARBY_ROWS && read_ahead->count < limit; row++) {
			uint64_t address = row_address(unit, row);

			if (address <= done || address < query->spot.low ||
			    address >= query->spot.high)
				continue;
			vector_push(read_ahead, *query);
			vector_last(read_ahead)->spot.address = done = address;
			vector_last(read_ahead)->offset += address - query->spot.address;
		}
	}
}

static void read_ahead_resolve(struct unit *unit, struct queries *read_ahead, struct pass *pass)
{
	struct queries *asked = unit->queries;

	read_ahead->strings = asked->strings;
	unit->queries = read_ahead;
	unit->claimed.count = 0;
	for (size_t i = 0; i < read_ahead->count; i++)
		vector_push(&unit->claimed, i);
	claimed_resolve(unit);
	boundaries_spread(read_ahead);
	asked->strings = read_ahead->strings;
	vector_foreach(query, read_ahead)
		vector_push(&pass->read_ahead, *query);
	pass->read_ahead_left -= read_ahead->count;
}

/* libdw takes a skeleton of DWARF 4 that has children for a split unit, whose lines are elsewhere.
 */
static int lines_read(struct unit *unit, Dwarf *dwarf)
{
	uint64_t offset = own_number(&unit->die, DW_AT_stmt_list, UINT64_MAX);
	Dwarf_CU *owner = unit->die.cu;

	errno = 0;
	if (offset != UINT64_MAX && dwarf_hasattr(&unit->die, DW_AT_GNU_dwo_name))
		return dwarf_next_lines(dwarf, offset, &(Dwarf_Off){ 0 }, &owner, &unit->files,
					NULL, &unit->lines, &unit->rows);
	return dwarf_getsrclines(&unit->die, &unit->lines, &unit->rows) ?:
		       dwarf_getsrcfiles(&unit->die, &unit->files, NULL);
}

static int unit_resolve(struct unit *unit, struct pass *pass)
{
	struct dwarf_session *session = pass->session;
	_cleanup_(vector_freep) struct queries read_ahead = {};
	_cleanup_(split_unit_deinit) struct split_unit split = {};
	int err;

	queries_claim(unit);
	if (!unit->claimed.count)
		return 0;
	if (lines_read(unit, session->dwarf) && errno == ENOMEM)
		return -ENOMEM;
	session->rows += unit->rows;
	unit->directory = inherited_string(&unit->die, DW_AT_comp_dir);
	err = split_unit_init(&split, &pass->split_finder, &unit->die, &session->views[0].sections);
	if (err == -ENOMEM)
		return err;
	unit->split = err ? NULL : &split;

	if (pass->read_ahead_left)
		read_ahead_list(unit, pass->read_ahead_left, &read_ahead);
	claimed_resolve(unit);
	if (read_ahead.count)
		read_ahead_resolve(unit, &read_ahead, pass);
	unit->split = NULL;
	return 0;
}

static void session_end(struct dwarf_session *session)
{
	dwarf_end(TAKE_PTR(session->dwarf));
	dwarf_end(TAKE_PTR(session->shared));
}

static int session_begin(struct dwarf_session *session)
{
	session_end(session);
	session->rows = 0;
	session->dwarf = dwarf_view_begin(&session->views[0]);
	session->shared = dwarf_view_begin(&session->views[1]);
	if (session->dwarf && session->shared)
		dwarf_setalt(session->dwarf, session->shared);
	return session->dwarf ? 0 : -ENOEXEC;
}

void dwarf_session_deinit(struct dwarf_session *session)
{
	session_end(session);
	dwarf_view_deinit(&session->views[0]);
	dwarf_view_deinit(&session->views[1]);
	*session = (struct dwarf_session){};
}

static int unit_visit(struct pass *pass, struct unit unit)
{
	struct dwarf_session *session = pass->session;
	int err = 0;

	if (dwarf_offdie(session->dwarf, unit.offset, &unit.die))
		err = unit_resolve(&unit, pass);
	vector_free(&unit.claimed);
	return err || session->rows <= ROWS_PER_SESSION ? err : session_begin(session);
}

/* The units to which .debug_aranges gives a query. It may be missing, or leave some out. */
static void likely_units_list(Dwarf *dwarf, struct queries *queries, struct u64_vector *ret)
{
	Dwarf_Aranges *ranges;
	size_t count = 0;

	if (dwarf_getaranges(dwarf, &ranges, &count))
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off offset;

		if (dwarf_getarangeinfo(dwarf_onearange(ranges, i), &start, &size, &offset) == 0 &&
		    range_is_kept(start, start + size) &&
		    boundary_note(queries, start) < boundary_note(queries, start + size))
			vector_push(ret, offset);
	}
	u64_vector_sort_unique(ret);
}

/* Moves *@first on to a query that a unit may still claim. */
static bool has_unclaimed(const struct queries *queries, size_t *first)
{
	while (*first < queries->count && !query_is_unclaimed(&queries->items[*first]))
		++*first;
	return *first < queries->count;
}

static int units_visit(struct pass *pass, const struct elf_file *program, struct queries *queries)
{
	const struct dwarf_session *session = pass->session;
	_cleanup_(vector_freep) struct u64_vector likely = {};
	size_t header_size, first = 0;
	Dwarf_Off offset = 0, next;
	int err = 0;

	likely_units_list(session->dwarf, queries, &likely);
	vector_foreach(unit, &likely)
		err = err   ?:
			      unit_visit(pass, (struct unit){ .program = program,
							      .queries = queries,
							      .offset = *unit });
	for (; !err && has_unclaimed(queries, &first); offset = next) {
		if (dwarf_nextcu(session->dwarf, offset, &next, &header_size, NULL, NULL, NULL))
			return offset ? 0 : -ENOEXEC;
		err = unit_visit(pass, (struct unit){ .program = program,
						      .queries = queries,
						      .offset = offset + header_size });
	}
	return err;
}

static int session_open(struct dwarf_session *session, const struct dwarf_sources *sources)
{
	int err;

	if (session->dwarf)
		return 0;
	dwarf_session_deinit(session);
	err = dwarf_view_init(&session->views[0], sources->debug);
	if (!err && sources->shared)
		err = dwarf_view_init(&session->views[1], sources->shared);
	return err ?: session_begin(session);
}

int dwarf_names_resolve(struct dwarf_session *session, const struct dwarf_sources *sources,
			size_t read_ahead, struct queries *queries)
{
	struct pass pass = { .session = session,
			     .split_finder.source = sources->split,
			     .read_ahead_left = read_ahead };
	int err = session_open(session, sources) ?: units_visit(&pass, sources->program, queries);

	boundaries_spread(queries);
	vector_foreach(query, &pass.read_ahead)
		vector_push(queries, *query);
	vector_free(&pass.read_ahead);
	split_finder_deinit(&pass.split_finder);
	return err;
}
