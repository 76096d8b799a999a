/* The positions of Maglev's code, from a definition that is written out by hand. */
#include "daemon/host/runtimes/function.h"
#include "tests/support/unit.h"

#define OUTER 100
#define INNER 200

#ifdef ARCH_X86_64
#define CHECK_TO(from, exit) 0x0f, 0x80, 32 + 4 * (exit) - (from)-6, 0, 0, 0, 0x90, 0x90
#define JUMP_BACK_BY_12 0x90, 0x90, 0xeb, 0xf0
#define NOP 0x0f, 0x1f, 0x40, 0x00
#else
#define NOP 0x1f, 0x20, 0x03, 0xd5
#define CHECK_TO(from, exit) \
	(uint8_t)((32 + 4 * (exit) - (from)) << 3), (32 + 4 * (exit) - (from)) >> 5, 0, 0x54, NOP
#define JUMP_BACK_BY_12 0xfd, 0xff, 0xff, 0x17
#endif

// clang-format off
static uint8_t code[] = {
	NOP, NOP,			/* 0: a call ends at 4 */
	NOP, CHECK_TO(12, 0),		/* 8: a loop of the inlined function */
	JUMP_BACK_BY_12,		/* 20 */
	NOP, NOP,			/* 24: a call ends at 32 */
	NOP, NOP, NOP,			/* 32: the exits */
	0, 0, 0, 0, 2, 0, 0, 0, 0x91, 0, 0, 0, 0, 0, 0, 0, /* 44: the safepoints */
	4, 2, 37, 0,
	32, 3, 41, 0,
};

static uint8_t translations[] = {
	14, 0, 4, 4,  1, 2 * 7, 2 * 9, 0, 0,  38, 5,  1, 2 * 3, 2 * 4, 0, 0,	/* 0 */
	14, 0, 2, 2,  1, 2 * 2, 2 * 9, 0, 0,					/* 16 */
	14, 25, 4, 4,  45 + 2,  0, 2 * 8, 2 * 4, 0, 0, 0, 0,			/* 25 */
};
// clang-format on

static uint32_t exits[3][6] = { { [3] = 0 }, { [3] = 16 }, { [3] = 25 } };
static uint32_t inlinings[] = { 0, 0, 4, 0 };
static uint64_t callees[] = { OUTER, INNER };

static struct function_parts parts_make(void)
{
	struct function_parts parts = { .version = RUNTIME_VERSION(13, 6), .first_line = 44 };

	for (size_t i = 0; i < FUNCTION_PARTS; i++)
		parts.bytes[i] = cursor_over(NULL, 0);
	parts.bytes[PART_CODE] = cursor_over(code, sizeof(code));
	parts.bytes[PART_TRANSLATIONS] = cursor_over(translations, sizeof(translations));
	parts.bytes[PART_EXITS] = cursor_over(exits, sizeof(exits));
	parts.bytes[PART_LINE_INDEX] = cursor_over(inlinings, sizeof(inlinings));
	parts.bytes[PART_CALLEES] = cursor_over(callees, sizeof(callees));
	parts.details[PART_EXITS] = 32;
	parts.details[PART_LINE_INDEX] = ARRAY_SIZE(exits);
	return parts;
}

/* @expected has each function's key and position, from the innermost. */
static void assert_scopes(const struct function_parts *parts, uint32_t offset, const char *expected)
{
	_cleanup_(function_text_deinit) struct function_text text = {};
	_cleanup_(vector_freep) struct buffer found = {};

	javascript_describe(parts, &text);
	for (uint32_t number = line_rows_find(text.lines.items, text.lines.count, offset); number;
	     number = text.scopes.items[number - 1].caller)
		buffer_printf(&found, "%lu@%u ", text.scopes.items[number - 1].key,
			      text.scopes.items[number - 1].position);
	assert_string_equal(buffer_string(&found), expected);
}

TEST(calls_have_their_frames_and_a_loop_belongs_to_its_checks)
{
	struct function_parts parts = parts_make();

	assert_scopes(&parts, 3, "100@2 ");
	assert_scopes(&parts, 5, "100@7 ");
	for (uint32_t offset = 8; offset < 24; offset++)
		assert_scopes(&parts, offset, "200@3 100@7 ");
	assert_scopes(&parts, 31, "200@8 100@7 ");
}

TEST(a_frame_that_returns_to_an_exit_stands_at_its_call)
{
	struct function_parts parts = parts_make();

	parts.details[PART_CODE] = 36;
	assert_scopes(&parts, 35, "100@2 ");
	parts.details[PART_CODE] = 40;
	assert_scopes(&parts, 39, "200@8 100@7 ");
}

TEST(damaged_tables_give_rows_in_order_and_scopes_without_a_cycle)
{
	uint64_t seed = 1;

	for (size_t round = 0; round < 20000; round++) {
		_cleanup_(function_text_deinit) struct function_text text = {};
		struct function_parts parts = parts_make();
		uint8_t *first = code + random_below(&seed, sizeof(code)), was_first = *first;
		uint8_t *second = translations + random_below(&seed, sizeof(translations)),
			was_second = *second;

		*first = random_below(&seed, 256);
		*second = random_below(&seed, 256);
		javascript_describe(&parts, &text);
		*first = was_first;
		*second = was_second;
		for (size_t i = 0; i < text.scopes.count; i++)
			assert_in_range(text.scopes.items[i].caller, 0, i);
		for (size_t i = 1; i < text.lines.count; i++)
			assert_true(text.lines.items[i - 1].position <
				    text.lines.items[i].position);
	}
}

RUN_TESTS(T(calls_have_their_frames_and_a_loop_belongs_to_its_checks),
	  T(a_frame_that_returns_to_an_exit_stands_at_its_call),
	  T(damaged_tables_give_rows_in_order_and_scopes_without_a_cycle))
