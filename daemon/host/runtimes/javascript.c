/* Turns V8's tables of positions into lines, for bytecode, baseline code and optimised code. */
#include "base/cleanup.h"
#include "base/interner.h"
#include "base/text.h"
#include "daemon/host/runtimes/javascript_exits.h"
#include "daemon/host/runtimes/javascript_translations.h"

#define ANONYMOUS "(anonymous)"

/* The first bytecodes are prefixes. The even ones double each operand, and the odd quadruple it. */
#define PREFIXES 4
#define OPERAND_WIDTHS 3

#define INLINING_SIZE 16
#define INLINING_LITERAL 8

/* Of FunctionKind. From that version there are two kinds for instances, and two for statics. */
#define FIRST_INITIALISER_KIND 24
#define FIRST_WITH_SPLIT_INITIALISERS RUNTIME_VERSION(14, 6)

/* Reads a SourcePositionTable. */
struct positions {
	struct cursor table;
	bool has_flags;
	int64_t offset; /* in the code; the function's entry may be at -1 */
	uint64_t position;
};

static int64_t zigzag_read(struct cursor *table)
{
	uint64_t bits = cursor_uleb(table);

	return (int64_t)(bits >> 1 ^ -(bits & 1));
}

static struct positions positions_of(const struct function_parts *parts)
{
	return (struct positions){ .table = parts->bytes[PART_LINES],
				   .has_flags = parts->version >= JAVASCRIPT_FIRST_WITH_FLAGS,
				   .offset = -1 };
}

static bool positions_next(struct positions *positions)
{
	int32_t step = (int32_t)cursor_uleb(&positions->table);

	/* Without flags, the step is a signed number whose sign marks an expression. */
	positions->offset += positions->has_flags ? step >> 2 : step >> 1;
	positions->position += zigzag_read(&positions->table);
	return !positions->table.failed && positions->offset >= -1 && positions->offset < INT32_MAX;
}

/* A position has its offset in the script and its inlined call, each with 1 added. */
static int64_t position_line(struct script script, uint64_t position)
{
	uint64_t offset = position >> 1 & ((1U << 30) - 1);

	return offset && !(position & 1) ? script_line(script, offset - 1) : 0;
}

static uint32_t position_call(uint64_t position)
{
	return position >> 31 & UINT16_MAX;
}

static struct script script_of(const struct function_parts *parts, size_t index)
{
	return index < parts->script_count ? parts->scripts[index] : (struct script){};
}

/* A table that has been cut short says nothing of the code after its last entry. */
static void rows_end(const struct function_parts *parts, struct line_rows *rows)
{
	if (cursor_left(&parts->bytes[PART_LINES]) >= (size_t)MAX_PART_PIECES * PIECE_SIZE &&
	    rows->count)
		vector_last(rows)->line = 0;
}

static void bytecode_rows_make(const struct function_parts *parts, int64_t first_line,
			       struct line_rows *rows)
{
	line_rows_add(rows, 0, cursor_left(&parts->bytes[PART_LINES]) ? first_line : 0);
	for (struct positions positions = positions_of(parts);
	     positions_next(&positions) && rows->count <= MAX_LINE_ROWS;)
		if (positions.offset >= vector_last(rows)->position)
			line_rows_add(rows, positions.offset,
				      position_line(script_of(parts, 0), positions.position));
	rows_end(parts, rows);
}

/* The size of the bytecode at the cursor with its prefix, or 0. */
static size_t bytecode_size(struct cursor code, struct cursor sizes)
{
	size_t count = cursor_left(&sizes) / OPERAND_WIDTHS, bytecode = cursor_u8(&code), row = 0;

	if (bytecode < PREFIXES) {
		row = 1 + bytecode % 2;
		bytecode = cursor_u8(&code);
	}
	sizes = cursor_at(sizes, row * count + bytecode);
	return code.failed || bytecode >= count ? 0 : (row > 0) + cursor_u8(&sizes);
}

/* The index has the size of the prologue, and then that of each bytecode's instructions. */
static void baseline_rows_make(const struct function_parts *parts, int64_t first_line,
			       struct line_rows *rows)
{
	struct cursor index = parts->bytes[PART_LINE_INDEX], code = parts->bytes[PART_CODE];
	_cleanup_(vector_freep) struct line_rows lines = {};
	uint64_t address = cursor_uleb(&index), offset = 0;
	size_t row = 0, size;

	bytecode_rows_make(parts, first_line, &lines);
	line_rows_add(rows, 0, first_line);
	while (cursor_left(&index) && address < INT32_MAX &&
	       (size = bytecode_size(cursor_at(code, offset), parts->bytes[PART_CODE_SIZES]))) {
		while (row + 1 < lines.count && lines.items[row + 1].position <= offset)
			row++;
		line_rows_add(rows, address, lines.items[row].line);
		address += (uint32_t)cursor_uleb(&index);
		offset += size;
	}
	line_rows_add(rows, MIN(address, INT32_MAX), 0);
}

/* Returns the scope's number, from 1. Callee number 0 is the outermost function. */
static uint32_t scope_add(struct interner *scopes, const struct function_parts *parts,
			  uint32_t callee, uint32_t position, uint32_t caller)
{
	struct cursor keys = cursor_at(parts->bytes[PART_CALLEES], 8UL * callee);
	struct code_scope scope = { .key = cursor_u64(&keys),
				    .position = position,
				    .caller = caller };

	return interner_add(scopes, &scope, sizeof(scope)) + 1;
}

/* @callers has the scope that made each call. Returns 0 for a call that is not among them. */
static uint32_t position_scope(struct interner *scopes, const struct function_parts *parts,
			       const struct u32_vector *callers, uint64_t position)
{
	uint32_t call = position_call(position);
	int64_t line = position_line(script_of(parts, call), position);

	if (call >= callers->count)
		return 0;
	return scope_add(scopes, parts, call,
			 POSITION_IS_LINE | (line > 0 && line <= POSITION_MASK ? line : 0),
			 callers->items[call]);
}

/* A call is inlined into the outermost function, or into an earlier call. */
static void turbofan_rows_make(const struct function_parts *parts, struct interner *scopes,
			       struct line_rows *rows)
{
	struct cursor inlinings = parts->bytes[PART_LINE_INDEX];
	_cleanup_(vector_freep) struct u32_vector callers = {};

	vector_push(&callers, 0);
	while (cursor_left(&inlinings) >= INLINING_SIZE && callers.count < JAVASCRIPT_MAX_CALLEES) {
		struct cursor inlining = cursor_slice(&inlinings, INLINING_SIZE);
		uint32_t caller = position_scope(scopes, parts, &callers, cursor_u64(&inlining));

		vector_push(&callers, caller ?: 1);
	}
	for (struct positions positions = positions_of(parts);
	     positions_next(&positions) && rows->count <= MAX_LINE_ROWS;) {
		/* The first position is the function's own, and holds for the prologue too. */
		int64_t offset = rows->count ? MAX(positions.offset, 0) : 0;

		if (!rows->count || offset >= vector_last(rows)->position)
			line_rows_add(rows, offset,
				      position_scope(scopes, parts, &callers, positions.position));
	}
	rows_end(parts, rows);
}

/* The number of an inlined call of the function with this literal, or 0 for the outermost. */
static uint32_t callee_find(const struct function_parts *parts, uint32_t literal)
{
	for (uint32_t i = 0; i + 1 < JAVASCRIPT_MAX_CALLEES; i++) {
		struct cursor inlining = cursor_at(parts->bytes[PART_LINE_INDEX],
						   i * INLINING_SIZE + INLINING_LITERAL);
		uint32_t found = cursor_u32(&inlining);

		if (inlining.failed || found == literal)
			return inlining.failed ? 0 : i + 1;
	}
	return 0;
}

static bool frames_share_function(const struct translated_frames *a,
				  const struct translated_frames *b, size_t depth)
{
	return depth < b->count && a->items[depth].literal == b->items[depth].literal &&
	       (!depth || a->items[depth - 1].position == b->items[depth - 1].position);
}

/*
 * Maglev's table of positions is missing before V8 14, and later has a loop's first line for its
 * whole body. So its positions come from the exits. The code between two marks gets the position of
 * the second, in the innermost call that has both.
 */
static void maglev_rows_make(const struct function_parts *parts, struct interner *scopes,
			     struct line_rows *rows)
{
	_cleanup_(translations_deinit) struct translations translations = { .parts = parts };
	_cleanup_(vector_freep) struct translated_frames frames = {}, before = {};
	_cleanup_(vector_freep) struct code_marks marks = {};
	uint32_t start = 0, outermost = 0;

	javascript_exit_marks(parts, &marks);
	vector_foreach(mark, &marks) {
		uint32_t scope = 0, shared = 0;
		bool is_shared = true;

		if (mark->end <= start || interner_count(scopes) > MAX_LINE_ROWS)
			continue;
		translations_find(&translations, mark->exit, &frames);
		for (size_t i = 0; i < frames.count; i++) {
			scope = scope_add(scopes, parts,
					  i ? callee_find(parts, frames.items[i].literal) : 0,
					  MIN(frames.items[i].position, POSITION_MASK), scope);
			is_shared &= !i || frames_share_function(&frames, &before, i);
			shared = is_shared ? scope : shared;
			outermost = i ? outermost : scope;
		}
		line_rows_add(rows, start, shared);
		line_rows_add(rows, mark->end - 1, scope);
		start = mark->end;
		before.count = 0;
		vector_foreach(frame, &frames)
			vector_push(&before, *frame);
	}
	line_rows_add(rows, start, outermost);
}

/* The first scope is the outermost function without a line. */
static void optimised_describe(const struct function_parts *parts, struct function_text *text)
{
	_cleanup_(interner_deinit) struct interner scopes = {};
	struct line_rows *rows = &text->lines;

	scope_add(&scopes, parts, 0, POSITION_UNKNOWN, 0);
	if (parts->bytes[PART_EXITS].failed)
		turbofan_rows_make(parts, &scopes, rows);
	else
		maglev_rows_make(parts, &scopes, rows);
	if (parts->details[PART_CODE]) {
		int64_t call = javascript_exit_call(parts);
		uint32_t scope = call < 0 ? 0 : line_rows_find(rows->items, rows->count, call);

		rows->count = 0;
		line_rows_add(rows, 0, scope);
	}
	for (uint32_t i = 0; i < interner_count(&scopes); i++)
		vector_push(&text->scopes, *(const struct code_scope *)interner_get(&scopes, i));
}

/* The code that sets a class's fields has the name of the class, like its constructor. */
static const char *initialiser_name(const struct function_parts *parts)
{
	uint32_t kind = parts->details[PART_SCRIPTS] - FIRST_INITIALISER_KIND;
	uint32_t each = parts->version >= FIRST_WITH_SPLIT_INITIALISERS ? 2 : 1;

	return kind < each     ? "<instance_members_initializer>" :
	       kind < 2 * each ? "<static_initializer>" :
				 NULL;
}

/* A constructor has the name of its class, and a name that the parser has inferred has its own. */
static void name_make(const struct function_parts *parts, struct buffer *out)
{
	const char *owner = script_class(script_of(parts, 0), parts->first_line);
	_cleanup_(vector_freep) struct buffer own = {};
	const char *name;

	script_text_append(&own, parts->bytes[PART_NAME]);
	name = initialiser_name(parts) ?: own.count ? buffer_string(&own) : ANONYMOUS;
	if (owner && !text_equal(owner, name) && !strchr(name, '.')) {
		buffer_append(out, owner, strnlen(owner, MAX_PART_CHARACTERS));
		vector_push(out, '.');
	}
	buffer_append(out, name, strlen(name));
}

void javascript_describe(const struct function_parts *parts, struct function_text *text)
{
	struct script script = script_of(parts, 0);
	int64_t first_line = script_line(script, (uint32_t)parts->first_line);

	if (!parts->bytes[PART_CALLEES].failed)
		return optimised_describe(parts, text);
	name_make(parts, &text->name);
	if (script.file)
		buffer_append(&text->file, script.file, strlen(script.file));
	text->first_line = first_line <= INT32_MAX ? (int32_t)first_line : 0;
	if (parts->details[PART_LINES] == JAVASCRIPT_BASELINE)
		baseline_rows_make(parts, first_line, &text->lines);
	else if (parts->details[PART_LINES] == JAVASCRIPT_INTERPRETED)
		bytecode_rows_make(parts, first_line, &text->lines);
	else
		line_rows_add(&text->lines, 0, first_line);
}
