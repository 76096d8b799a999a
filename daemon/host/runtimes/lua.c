/* Names are those of debug.traceback(), such as "price", "__index" or "<shop.lua:12>". */
#include <stdio.h>

#include "base/text.h"
#include "daemon/host/runtimes/function.h"

#define FUNCTION_IN_C 1

/* The first line of those built-ins that are bytecode. */
#define BUILTIN_LINE (-1)

/* In a table of local variables, each of these is one byte: its index here. 0 ends the table. */
static const char *const loop_variables[] = { "",
					      "(for index)",
					      "(for limit)",
					      "(for step)",
					      "(for generator)",
					      "(for state)",
					      "(for control)" };

static void text_append(struct buffer *out, struct cursor text)
{
	if (cursor_left(&text))
		buffer_append(out, text.position,
			      strnlen((const char *)text.position,
				      MIN(cursor_left(&text), MAX_PART_CHARACTERS)));
}

/* The variable that is in @slot at @position. Those that live there have slots in their order. */
static const char *local_name(struct cursor table, uint32_t position, uint32_t slot)
{
	for (uint64_t start = 0; cursor_left(&table) && *table.position;) {
		const char *name = *table.position < ARRAY_SIZE(loop_variables) ?
					   loop_variables[cursor_u8(&table)] :
					   cursor_string(&table);
		uint64_t length;

		start += cursor_uleb(&table);
		length = cursor_uleb(&table);
		if (table.failed || start > position)
			break;
		if (position - start < length && !slot--)
			return name;
	}
	return "";
}

static const char *upvalue_name(struct cursor table, uint32_t index)
{
	for (; index && cursor_left(&table); index--)
		cursor_string(&table);
	return cursor_string(&table);
}

static const char *metamethod_name(uint32_t opcode)
{
	static const char *const arithmetic[] = { "__add", "__sub", "__mul", "__div", "__mod" };

	if (opcode < LUA_OP_ISTC)
		return opcode < LUA_OP_ISLE ? "__lt" : opcode < LUA_OP_ISEQV ? "__le" : "__eq";
	if (opcode >= LUA_OP_ADDVN && opcode < LUA_OP_POW)
		return arithmetic[(opcode - LUA_OP_ADDVN) % ARRAY_SIZE(arithmetic)];
	if (opcode == LUA_OP_GGET || (opcode >= LUA_OP_TGETV && opcode <= LUA_OP_TGETR))
		return "__index";
	if (opcode == LUA_OP_GSET || (opcode >= LUA_OP_TSETV && opcode <= LUA_OP_TSETR))
		return "__newindex";
	switch (opcode) {
	case LUA_OP_UNM:
		return "__unm";
	case LUA_OP_LEN:
		return "__len";
	case LUA_OP_POW:
		return "__pow";
	case LUA_OP_CAT:
		return "__concat";
	default:
		return "";
	}
}

static void called_name_append(struct buffer *out, const struct function_parts *parts)
{
	uint32_t place = parts->details[LUA_PART_LOCALS];
	const char *name = "";

	if (!parts->bytes[PART_NAME].failed)
		text_append(out, parts->bytes[PART_NAME]);
	else if (!parts->bytes[LUA_PART_LOCALS].failed)
		name = local_name(parts->bytes[LUA_PART_LOCALS], place >> 8, place & 0xff);
	else if (!parts->bytes[LUA_PART_UPVALUES].failed)
		name = upvalue_name(parts->bytes[LUA_PART_UPVALUES],
				    parts->details[LUA_PART_UPVALUES]);
	else if (!parts->bytes[LUA_PART_OPERATOR].failed)
		name = metamethod_name(parts->details[LUA_PART_OPERATOR]);
	text_append(out, cursor_over(name, strlen(name)));
}

/* A chunk that was loaded from a string, and given no name, has its source for a name. */
static void file_append(struct buffer *out, struct cursor chunk)
{
	uint8_t kind = cursor_u8(&chunk);

	if (kind == '@' || kind == '=')
		text_append(out, chunk);
	else if (kind)
		buffer_append_string(out, "[string]");
}

static void anonymous_name_make(const struct function_parts *parts, struct function_text *text)
{
	uint32_t builtin = parts->details[LUA_PART_BUILTIN];
	char name[MAX_PART_CHARACTERS + 16];

	if (builtin > FUNCTION_IN_C)
		snprintf(name, sizeof(name), "[builtin#%u]", builtin);
	else if (builtin || parts->first_line == BUILTIN_LINE)
		snprintf(name, sizeof(name), builtin ? "[C]" : "[builtin]");
	else if (!parts->first_line && !parts->bytes[PART_LINES].failed)
		snprintf(name, sizeof(name), "main chunk");
	else
		snprintf(name, sizeof(name), "<%s:%d>", text_base_name(buffer_string(&text->file)),
			 parts->first_line);
	buffer_append_string(&text->name, name);
}

/* Each instruction after the first has its distance from the first line. */
static void lines_make(const struct function_parts *parts, struct line_rows *rows)
{
	struct cursor table = parts->bytes[PART_LINES];
	uint32_t width = parts->details[PART_LINES], position = 0;

	if (table.failed || (width != 1 && width != 2 && width != 4))
		return;
	line_rows_add(rows, position++, parts->first_line);
	while (cursor_left(&table) >= width)
		line_rows_add(rows, position++,
			      parts->first_line + (int64_t)cursor_uint(&table, width));
	line_rows_add(rows, position, 0);
}

void lua_describe(const struct function_parts *parts, struct function_text *text)
{
	if (parts->first_line == BUILTIN_LINE)
		text->first_line = 0;
	else
		file_append(&text->file, parts->bytes[PART_FILE]);
	called_name_append(&text->name, parts);
	if (!text->name.count)
		anonymous_name_make(parts, text);
	lines_make(parts, &text->lines);
}
