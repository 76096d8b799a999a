/* A walk of LuaJIT's frames. The input overwrites words of a sound state, and is then its tables.
 */
#include "daemon/host/runtimes/function.h"
#include "tests/fuzz/target.h"
#include "tests/support/lua_state.h"

/* Most words are zero and never read, so the damage goes to one that is set, or just after it. */
static void damage(struct made_lua *made, struct cursor *input)
{
	uint64_t words = made->target->memory.count / 8, choice = cursor_u8(input);
	uint64_t place = cursor_uint(input, 2) % words, value = cursor_uint(input, 2);

	while (place + 1 < words && !lua_get(made, TARGET_START + 8 * place))
		place++;
	if (choice & 1)
		value = lua_get(made, TARGET_START + 8 * (value % words)) ?:
				TARGET_START + 8 * (value % words);
	else if (choice & 2)
		value = cursor_u64(input);
	lua_put(made, TARGET_START + 8 * ((place + (choice >> 6)) % words), value, 8);
}

static void tables_describe(struct cursor input)
{
	const enum function_part tables[] = { PART_NAME, LUA_PART_LOCALS, LUA_PART_UPVALUES,
					      LUA_PART_OPERATOR };
	_cleanup_(function_text_deinit) struct function_text text = {};
	enum function_part table = tables[cursor_u8(&input) % ARRAY_SIZE(tables)];
	struct function_parts parts = { .first_line = (int8_t)cursor_u8(&input) };

	for (size_t i = 0; i < FUNCTION_PARTS; i++)
		parts.bytes[i] = cursor_over(NULL, 0);
	parts.details[PART_LINES] = cursor_u8(&input) % 5;
	parts.details[table] = cursor_uleb(&input);
	parts.bytes[table] = parts.bytes[PART_LINES] = parts.bytes[PART_FILE] = input;
	lua_describe(&parts, &text);
	REQUIRE(text.name.count && text.lines.count <= cursor_left(&input) + 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, MIN(size, 256));
	struct made_lua made = lua_shop_create();
	struct target *target = made.target;

	tables_describe(input);
	if (cursor_u8(&input) & 1)
		lua_trace_run(&made, lua_function(&made, 40, ""));
	REQUIRE(target_walk(target) == STOP_WHOLE && target->end.depth >= 5);
	while (cursor_left(&input))
		damage(&made, &input);
	target->walk.seed++; /* so each function is defined again */
	target_walk(target);
	REQUIRE(target->reads <= READ_BUDGET && target->end.depth <= target->frames.count);
	vector_foreach(frame, &target->frames) {
		struct interpreted_place place;

		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(strlen(place.name) <= MAX_PART_CHARACTERS + 16 &&
				strlen(place.file) <= MAX_PART_CHARACTERS);
	}
	target_destroy(target);
	return 0;
}
