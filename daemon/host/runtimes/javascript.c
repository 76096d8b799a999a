/* Turns V8's tables of positions into lines, for bytecode, baseline code and optimised code. */
#include "base/cleanup.h"
#include "base/interner.h"
#include "base/text.h"
#include "daemon/host/runtimes/javascript_exits.h"

#define ANONYMOUS "(anonymous)"

/* The first bytecodes are prefixes. The even ones double each operand, and the odd quadruple it. */
#define PREFIXES 4
#define OPERAND_WIDTHS 3

#define INLINING_SIZE 16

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

static int64_t position_line(struct script script, uint64_t position)
{
	uint64_t offset = position >> 1 & ((1U << 30) - 1);

	return offset && !(position & 1) ? script_line(script, offset - 1) : 0;
}

static uint32_t position_call(uint64_t position)
{
	return position >> SOURCE_POSITION_CALL_SHIFT & UINT16_MAX;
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

/* The scopes of optimised code are made as its positions need them. */
struct scope_maker {
	const struct function_parts *parts;
	struct interner scopes;
	struct u64_vector call_positions;
	struct u32_vector callers; /* for each call that has been met, the scope that made it */
};

/* Returns the scope's number, from 1. */
static uint32_t scope_add(struct scope_maker *maker, uint64_t position)
{
	uint32_t call = position_call(position);
	struct cursor keys = cursor_at(maker->parts->bytes[PART_CALLEES], 8UL * call);
	int64_t line = position_line(script_of(maker->parts, call), position);
	struct code_scope scope = { .key = cursor_u64(&keys) };

	if (call >= maker->callers.count)
		return 0;
	scope.line = line > 0 && line <= POSITION_MASK ? line : 0;
	scope.caller = maker->callers.items[call];
	return interner_add(&maker->scopes, &scope, sizeof(scope)) + 1;
}

/* A call is inlined into the outermost function, or into an earlier call. */
static void calls_read(struct scope_maker *maker)
{
	struct cursor inlinings = maker->parts->bytes[PART_LINE_INDEX];

	vector_push(&maker->callers, 0);
	vector_push(&maker->call_positions, 0);
	scope_add(maker, 0);
	while (cursor_left(&inlinings) >= INLINING_SIZE &&
	       maker->callers.count < JAVASCRIPT_MAX_CALLEES) {
		struct cursor inlining = cursor_slice(&inlinings, INLINING_SIZE);
		uint64_t position = cursor_u64(&inlining);
		uint32_t caller = scope_add(maker, position);

		vector_push(&maker->call_positions, caller ? position : 0);
		vector_push(&maker->callers, caller ?: 1);
	}
}

static void table_rows_make(struct scope_maker *maker, struct line_rows *rows)
{
	for (struct positions positions = positions_of(maker->parts);
	     positions_next(&positions) && rows->count <= MAX_LINE_ROWS;) {
		/* The first position is the function's own, and holds for the prologue too. */
		int64_t offset = rows->count ? MAX(positions.offset, 0) : 0;

		if (!rows->count || offset >= vector_last(rows)->position)
			line_rows_add(rows, offset, scope_add(maker, positions.position));
	}
	rows_end(maker->parts, rows);
}

/* Goes out from @position to the innermost call that @other is in too. */
static uint64_t position_shared(const struct scope_maker *maker, uint64_t position, uint64_t other)
{
	while (position_call(position) != position_call(other)) {
		uint64_t *inner =
			position_call(position) > position_call(other) ? &position : &other;

		if (position_call(*inner) >= maker->call_positions.count)
			return 0;
		*inner = maker->call_positions.items[position_call(*inner)];
	}
	return position;
}

/* The code between two marks gets the line of the second, in the function that has both. */
static void mark_rows_make(struct scope_maker *maker, struct line_rows *rows)
{
	_cleanup_(vector_freep) struct code_marks marks = {};
	struct code_mark last = {};

	javascript_exit_marks(maker->parts, &marks);
	vector_foreach(mark, &marks) {
		if (mark->end <= last.end || rows->count > MAX_LINE_ROWS)
			continue;
		line_rows_add(
			rows, last.end,
			scope_add(maker, position_shared(maker, mark->position, last.position)));
		line_rows_add(rows, mark->end - 1, scope_add(maker, mark->position));
		last = *mark;
	}
	line_rows_add(rows, last.end, scope_add(maker, position_shared(maker, last.position, 0)));
}

static void optimised_describe(const struct function_parts *parts, struct function_text *text)
{
	struct scope_maker maker = { .parts = parts };
	struct line_rows *rows = &text->lines;

	calls_read(&maker);
	if (cursor_left(&parts->bytes[PART_LINES]))
		table_rows_make(&maker, rows);
	else
		mark_rows_make(&maker, rows);
	if (parts->details[PART_CODE]) {
		int64_t call = javascript_exit_call(parts);
		uint32_t scope = call < 0 ? 0 : line_rows_find(rows->items, rows->count, call);

		rows->count = 0;
		line_rows_add(rows, 0, scope);
	}
	for (uint32_t i = 0; i < interner_count(&maker.scopes); i++)
		vector_push(&text->scopes,
			    *(const struct code_scope *)interner_get(&maker.scopes, i));
	interner_deinit(&maker.scopes);
	vector_free(&maker.callers);
	vector_free(&maker.call_positions);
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
