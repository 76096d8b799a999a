#include "tests/support/unit.h"

#include "tests/support/dotnet_state.h"

#define PRICE "Shop.dll!0x06001234 "
#define TOTAL "Shop.dll!0x06000007 "

static struct made_dotnet made;

static int setup(void **state)
{
	(void)state;
	made = made_dotnet_create();
	made_stack_fill(&made);
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	target_destroy(made.target);
	return 0;
}

/* No file is read, so methods get their tokens as names. "|" is the end of a run. */
static void assert_frames(const char *expected)
{
	struct definitions *definitions = &made.target->definitions;
	struct buffer text = {};

	vector_foreach(frame, &made.target->frames) {
		struct unread_member *member = members_find(&definitions->members, frame->key);
		struct interpreted_place place = { .name = "?" };

		if (member) {
			assert_true(member->member.has_stamp && member->member.stamp == 77);
			definitions_name_member(definitions, member, NULL);
		}
		definitions_find(definitions, frame->key, frame->position, &place);
		buffer_printf(&text, "%s ", frame->ends_run ? "|" : place.name);
	}
	assert_string_equal(buffer_string(&text), expected);
	vector_free(&text);
}

static void assert_walk(uint64_t pc, uint64_t sp, uint64_t fp, const char *expected)
{
	const struct interpreted_frame *last;

	assert_int_equal(made_dotnet_walk(&made, pc, sp, fp), STOP_WHOLE);
	assert_frames(expected);
	last = vector_last(&made.target->frames);
	assert_int_equal(last->anchor, (MADE_SLOT + 32) | ANCHOR_HAS_EXIT);
	assert_int_equal(last->position >> RUN_START_BITS, (MADE_NATIVE_FP - MADE_SLOT - 32) / 8);
}

TEST(test_each_instruction_of_a_prologue_and_an_epilogue)
{
	static const struct {
		uint32_t offset, pushed;
		bool has_own_fp;
	} places[] = { { 0, 0, false },
		       { 1, 8, false },
		       { 2, 16, false },
		       { 6, 40, false },
		       { 11, 40, true },
		       { MADE_PRICE_EPILOGUE, 40, true },
		       { MADE_PRICE_EPILOGUE + 4, 16, true },
		       { MADE_PRICE_EPILOGUE + 5, 8, true },
		       { MADE_PRICE_EPILOGUE + 6, 0, false } };

	/* The second time, the unwind codes are not in memory. */
	for (size_t turn = 0; turn < 2 * ARRAY_SIZE(places); turn++) {
		size_t i = turn % ARRAY_SIZE(places);

		made.target->absent = turn == i ? 0 : MADE_PRICE + 0x400;
		assert_walk(MADE_PRICE + places[i].offset, MADE_SLOT - places[i].pushed,
			    places[i].has_own_fp ? MADE_SLOT - 8 : MADE_NATIVE_FP,
			    PRICE TOTAL "| ");
		assert_int_equal(made.target->frames.items[0].position, places[i].offset);
	}
	assert_walk(MADE_TOTAL, MADE_SLOT + 32, MADE_NATIVE_FP, TOTAL "| ");
	assert_walk(MADE_TOTAL + 2, MADE_SLOT + 24, MADE_NATIVE_FP, TOTAL "| ");
	assert_walk(MADE_HANDLER + 1, MADE_SLOT + 24, MADE_NATIVE_FP, TOTAL "| ");
}

TEST(test_leaves_without_a_frame_keep_their_callers)
{
	assert_walk(MADE_LEAF, MADE_SLOT - 48, MADE_SLOT - 8, "Leaf " PRICE TOTAL "| ");
	assert_walk(MADE_STUB + 1, MADE_SLOT - 56, MADE_SLOT - 8, PRICE TOTAL "| ");
	assert_walk(MADE_RUNTIME_CODE, MADE_SLOT - 48, MADE_SLOT - 8, PRICE TOTAL "| ");
}

TEST(test_the_nibble_map_may_point_at_a_methods_start)
{
	made_halves(&made, made.nibbles + 4, 0x10000000, 0x40 + 9 + 2);
	assert_walk(MADE_PRICE + 0x200, MADE_SLOT - 40, MADE_SLOT - 8, PRICE TOTAL "| ");
}

TEST(test_a_part_of_a_files_table_may_be_absent)
{
	made.target->absent = made.functions + 2UL * DOTNET_FUNCTION_SIZE;
	assert_walk(MADE_HANDLER + 1, MADE_SLOT + 24, MADE_NATIVE_FP, TOTAL "| ");
}

TEST(test_native_code_is_crossed_by_its_records_or_a_transition_frame)
{
	uint64_t sp = MADE_SLOT - 0x400;

	made_words(&made, MADE_SLOT - 56, MADE_SLOT - 8);
	assert_walk(MADE_RUNTIME_CODE, sp, MADE_SLOT - 56, PRICE TOTAL "| ");
	assert_int_equal(made_dotnet_walk(&made, MADE_RUNTIME_CODE, sp, 1), STOP_NONE);

	/* Price's frame is too small for the transition frame, whose fields are moved up here. */
	made.target->walk.runtime.dotnet.call_site = 16;
	made_words(&made, made.thread + 8, MADE_SLOT - 40);
	made_words(&made, MADE_SLOT - 32, UINT64_MAX, MADE_SLOT - 40, MADE_PRICE + MADE_RETURN,
		   MADE_SLOT - 8);
	assert_int_equal(made_dotnet_walk(&made, MADE_RUNTIME_CODE, sp, 1), STOP_WHOLE);
	assert_frames(PRICE TOTAL "| ");
	assert_int_equal(made.target->end.first_frame, MADE_SLOT - 48);
}

TEST(test_code_without_a_method_ends_the_walk_with_a_mark)
{
	made_words(&made, MADE_SLOT, MADE_IMAGE + 0x290);
	assert_int_equal(made_dotnet_walk(&made, MADE_PRICE, MADE_SLOT, 0), STOP_INTERPRETER);
	assert_frames(PRICE);
}

TEST(test_a_method_in_use_is_read_once_in_all_generations)
{
	struct definitions *definitions = &made.target->definitions;
	struct function_text text = {};

	made_dotnet_walk(&made, MADE_PRICE, MADE_SLOT, MADE_NATIVE_FP);
	buffer_append_string(&text.name, "Price");
	definitions_name_member(definitions,
				members_find(&definitions->members, made.target->frames.items->key),
				&text);
	function_text_deinit(&text);
	for (uint64_t hour = 1; hour < 5; hour++) {
		assert_frames("Price " TOTAL "| ");
		definitions_periodic(definitions, hour << 42);
		made_dotnet_walk(&made, MADE_PRICE, MADE_SLOT, MADE_NATIVE_FP);
	}
	/* The one that could not be named is tried again. */
	assert_int_equal(definitions->rotations, 3);
	assert_int_equal(definitions->members.by_key.count, 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_each_instruction_of_a_prologue_and_an_epilogue),
		CASE(test_leaves_without_a_frame_keep_their_callers),
		CASE(test_the_nibble_map_may_point_at_a_methods_start),
		CASE(test_a_part_of_a_files_table_may_be_absent),
		CASE(test_native_code_is_crossed_by_its_records_or_a_transition_frame),
		CASE(test_code_without_a_method_ends_the_walk_with_a_mark),
		CASE(test_a_method_in_use_is_read_once_in_all_generations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
