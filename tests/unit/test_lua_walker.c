/* LuaJIT's state, made by hand and then damaged. */
#include <stdio.h>

#include "tests/support/lua_state.h"
#include "tests/support/unit.h"

#define CALLERS "<app.lua:30>:32| sort:0 total:22 main chunk:2|"
#define SHOP "price:13 " CALLERS

/* @expected has the frames from the leaf. A bar ends a run, and ? is a gap or an empty run. */
static void walk_check(const struct made_lua *made, const char *expected)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct target *target = made->target;

	assert_int_equal(target_walk(target), STOP_WHOLE);
	for (size_t i = 0; i < target->end.depth; i++) {
		const struct interpreted_frame *frame = &target->frames.items[i];
		struct interpreted_place place = { .name = "?" };
		char words[64];

		definitions_find(&target->definitions, frame->key, frame->position, &place);
		snprintf(words, sizeof(words), "%s%s:%u%s", i ? " " : "", place.name, place.line,
			 frame->ends_run ? "|" : "");
		buffer_append_string(&text, words);
	}
	assert_string_equal(buffer_string(&text), expected);
}

TEST(each_run_ends_at_its_c_frame)
{
	struct made_lua made = lua_shop_create();

	walk_check(&made, SHOP);
	assert_int_equal(made.target->frames.items[1].anchor, made.c_frame + LUA_C_FRAME_RECORD);
	assert_int_equal(made.target->frames.items[4].anchor,
			 made.c_frame + 2UL * LUA_C_FRAME_SIZE + LUA_C_FRAME_RECORD);
	target_destroy(made.target);
}

TEST(a_returning_frame_whose_function_is_overwritten_is_left_out)
{
	struct made_lua made = lua_shop_create();
	uint64_t base = lua_base(&made);

	made.target->walk.state.registers[LUA_PC_REGISTER] = lua_get(&made, base - LUA_FRAME_LINK);
	lua_put(&made, base - LUA_FRAME_FUNCTION, 42, 8);
	lua_put(&made, base - LUA_FRAME_LINK, 43, 8);
	walk_check(&made, CALLERS);
	target_destroy(made.target);
}

TEST(a_broken_link_is_a_gap_in_each_further_run_of_its_coroutine)
{
	const uint64_t links[] = { 0, 0xdead0000, LUA_LINK_VARARG, (1UL << 40) + LUA_LINK_C };

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		struct made_lua made = lua_shop_create();

		lua_put(&made, lua_base(&made) - LUA_FRAME_FUNCTION - LUA_FRAME_LINK, links[i], 8);
		walk_check(&made, "price:13 ?:0 ?:0| ?:0 ?:0|");
		target_destroy(made.target);
	}
}

TEST(a_metamethod_is_named_after_its_operator)
{
	struct made_lua made = lua_shop_create();
	uint64_t pc = lua_pc(&made, lua_top_function(&made), MADE_INDEX);
	uint64_t base =
		lua_push(&made, lua_function(&made, 40, ""), 48, 48 + LUA_LINK_CONTINUATION);

	lua_put(&made, base - LUA_FRAME_CONTINUATION_PC, pc, 8);
	walk_check(&made, "__index:43 " SHOP);
	target_destroy(made.target);
}

TEST(a_coroutine_may_be_called_again_from_under_another)
{
	struct made_lua made = lua_shop_create();
	uint64_t first = made.thread;

	lua_call(&made, lua_c_function(&made));
	lua_thread_start(&made, 512);
	lua_call_from_c(&made, lua_function(&made, 50, "back"));
	lua_call(&made, lua_c_function(&made));
	made.thread = first;
	lua_call_from_c(&made, lua_function(&made, 60, ""));
	walk_check(&made, "<app.lua:60>:63| back:0 <app.lua:50>:52| round:0 price:12 " CALLERS);
	target_destroy(made.target);
}

TEST(a_trace_has_the_frames_of_its_snapshot)
{
	struct made_lua made = lua_shop_create();
	struct unwind_state *leaf = &made.target->walk.state;

	lua_trace_run(&made, lua_function(&made, 40, ""));
	walk_check(&made, "round:0 price:12 " CALLERS);
	leaf->pc = MADE_TRACE + 8;
	walk_check(&made, "price:0 " CALLERS);

	/* In a callee. */
	leaf->pc = 0x600000;
	leaf->registers[ARCH_SP] -= 8;
	lua_put(&made, leaf->registers[ARCH_SP], MADE_TRACE + 45, 8);
	walk_check(&made, "round:0 price:12 " CALLERS);

	/* The collector has replaced the trace's number. */
	leaf->pc = MADE_TRACE + 44;
	lua_put(&made, made.globals, -3, 4);
	walk_check(&made, "round:0 price:12 " CALLERS);
	target_destroy(made.target);
}

TEST(without_registers_a_saved_base_counts_only_outside_the_interpreter)
{
	struct made_lua made = lua_shop_create();

	lua_call(&made, lua_c_function(&made));
	made.target->walk.state.pc = 0x600000;
	made.target->walk.state.registers[ARCH_SP] -= 1000;
	lua_put(&made, made.globals, LUA_STATE_C, 4);
	walk_check(&made, "round:0 price:12 " CALLERS);
	lua_put(&made, made.globals, LUA_STATE_INTERPRETER, 4);
	walk_check(&made, "?:0 ?:0| ?:0 ?:0|");
	target_destroy(made.target);
}

TEST(each_instruction_of_a_prologue_and_an_epilogue_finds_its_return_address)
{
	const struct {
		uint64_t offset, words;
	} steps[] = { { 100, 0 }, { 101, 1 }, { 102, 2 }, { 104, 3 }, { 106, 4 },
		      { 200, 4 }, { 202, 3 }, { 204, 2 }, { 205, 1 }, { 206, 0 } };
	struct made_lua made = lua_shop_create();
	uint64_t place = made.c_frame - 40;

	lua_call(&made, lua_c_function(&made));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		made.target->walk.state.pc = MADE_INTERPRETER + steps[i].offset;
		made.target->walk.state.registers[ARCH_SP] = place - 8 * steps[i].words;
		walk_check(&made, "?:0| round:0 price:12 " CALLERS);
		assert_int_equal(made.target->frames.items[0].anchor,
				 steps[i].words ? place - 8 : place | ANCHOR_IS_RETURN_ADDRESS);
	}
	target_destroy(made.target);
}

TEST(a_thread_without_a_c_frame_has_no_frames)
{
	struct made_lua made = lua_shop_create();

	made.target->walk.state.pc = 0x600000;
	lua_put(&made, made.thread + LUA_THREAD_C_FRAME, 0, 8);
	assert_int_equal(target_walk(made.target), STOP_NONE);
	target_destroy(made.target);
}

TEST(recursion_ends_at_the_limit)
{
	struct made_lua made = lua_create(MADE_LUA_STACK_SIZE);
	uint64_t function = lua_function(&made, 10, "again");

	lua_call_from_c(&made, function);
	for (size_t i = 0; i < MAX_INTERPRETED_FRAMES + 10; i++)
		lua_call(&made, function);
	assert_int_equal(target_walk(made.target), STOP_TOO_DEEP);
	assert_in_range(made.target->end.depth, MAX_INTERPRETED_FRAMES - 1, MAX_INTERPRETED_FRAMES);
	target_destroy(made.target);
}

RUN_TESTS(T(each_run_ends_at_its_c_frame),
	  T(a_returning_frame_whose_function_is_overwritten_is_left_out),
	  T(a_broken_link_is_a_gap_in_each_further_run_of_its_coroutine),
	  T(a_metamethod_is_named_after_its_operator),
	  T(a_coroutine_may_be_called_again_from_under_another),
	  T(a_trace_has_the_frames_of_its_snapshot),
	  T(without_registers_a_saved_base_counts_only_outside_the_interpreter),
	  T(each_instruction_of_a_prologue_and_an_epilogue_finds_its_return_address),
	  T(a_thread_without_a_c_frame_has_no_frames), T(recursion_ends_at_the_limit))
