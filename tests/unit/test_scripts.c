/* Scripts' lines, and the definitions that wait for them. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "bpf/abi/abi.h"
#include "daemon/host/runtimes/definitions.h"
#include "symbolize/runtimes/outline.h"
#include "tests/support/unit.h"

#define SCRIPT_KEY 100
#define FUNCTION_KEY 200

struct fixture {
	struct counters counters;
	uint64_t defined[(KEY_EPOCH_SET + 1) * KEY_WAYS];
	struct definitions definitions;
};

static struct fixture *fixture_create(void)
{
	struct fixture *fixture = NEW(struct fixture);

	fixture->definitions = (struct definitions){ .memory_limit = MIB,
						     .counters = &fixture->counters,
						     .defined = fixture->defined };
	return fixture;
}

static void fixture_destroy(struct fixture *fixture)
{
	definitions_deinit(&fixture->definitions);
	free(fixture);
}

static void piece_give(struct fixture *fixture, uint64_t key, enum function_part part,
		       uint32_t detail, const void *bytes, size_t size)
{
	struct function_piece piece = {
		.key = key, .part = part, .kind = RUNTIME_JAVASCRIPT, .detail = detail, .size = size
	};

	memcpy(piece.bytes, bytes, size);
	definitions_take(&fixture->definitions, 0, &piece);
}

/* Without @source, the script is unread. */
static void script_give(struct fixture *fixture, uint64_t key, const char *source)
{
	static const char name[] = "\x09\0file:///a"
				   "\x0a\x80%\0"
				   "2\0"
				   "0\0\x3d\xd8\x8e\xdc";
	struct script_place place = { .size = source ? strlen(source) : MIB, .line_offset = 10 };

	if (source)
		piece_give(fixture, key, PART_LINES, 0, source, place.size);
	piece_give(fixture, key, PART_FILE, 0, name, sizeof(name) - 1);
	piece_give(fixture, key, PART_PLACE, 0, &place, sizeof(place));
	piece_give(fixture, key, PART_END, 0, "", 0);
}

static void function_give(struct fixture *fixture, uint64_t key, uint64_t script, uint32_t start)
{
	piece_give(fixture, key, PART_NAME, 0, "\x04\0caf\xe9", 6);
	piece_give(fixture, key, PART_SCRIPTS, 0, &script, sizeof(script));
	piece_give(fixture, key, PART_END, start, "", 0);
}

/* -1 if the function has no definition. */
static int64_t first_line_of(const struct fixture *fixture, uint64_t key)
{
	struct interpreted_place place;

	if (!definitions_find(&fixture->definitions, key, 0, &place))
		return -1;
	assert_string_equal(place.name, "café");
	assert_string_equal(place.file, "/a \U0001f48e");
	return place.first_line;
}

/* The source comes in pieces. */
static struct script script_of(struct buffer *out, const void *source, size_t size)
{
	_cleanup_(vector_freep) struct buffer outline = {};
	struct outliner outliner = {};

	for (struct cursor rest = cursor_over(source, size); cursor_left(&rest);)
		outliner_add(&outliner, cursor_slice(&rest, MIN(cursor_left(&rest), 7)));
	outliner_finish(&outliner, &outline);
	assert_true(outline_pack(out, cursor_over(outline.items, outline.count)));
	return (struct script){ .outline = (const struct outline *)out->items };
}

TEST(each_position_has_the_line_that_a_count_gives)
{
	_cleanup_(vector_freep) struct buffer text = {}, bytes = {};
	struct script script;
	uint64_t seed = 1;
	int64_t line = 1;

	/* Some blocks of 64 Ki characters have many lines, and some none. */
	while (text.count < 500000)
		vector_push(&text,
			    text.count / 100000 % 2 ? 'x' : "\r\nxxx"[random_below(&seed, 5)]);
	script = script_of(&bytes, text.items, text.count);
	for (size_t i = 0; i + 1 < text.count; i++) {
		assert_int_equal(script_line(script, i), line);
		line += text.items[i] == '\n' ||
			(text.items[i] == '\r' && text.items[i + 1] != '\n');
	}
}

TEST(code_past_the_last_counted_line_has_none)
{
	const size_t size = MAX_SCRIPT_LINES + 9;
	_cleanup_(freep) char *text = memset(xcalloc(size, 1), '\n', size);
	_cleanup_(vector_freep) struct buffer bytes = {};
	struct script script = script_of(&bytes, text, size);

	assert_int_equal(script_line(script, MAX_SCRIPT_LINES - 1), MAX_SCRIPT_LINES);
	assert_int_equal(script_line(script, MAX_SCRIPT_LINES + 5), 0);
}

TEST(a_method_has_the_class_whose_body_it_is_in)
{
	/* The class of m, or "". */
	static const char *const examples[][2] = {
		{ "class A { m() {} }", "A" },
		{ "#!/bin/it's\nclass A extends mix({ class: 1 }, B) { static async *m() {} }",
		  "A" },
		{ "var A = class { x = (1); m() {} }", "A" },
		{ "A = class extends B { m() {} }", "A" },
		{ "var A = class B { m() {} }", "B" },
		{ "x = 1; f(class { m() {} })", "" },
		{ "module.exports = class { m() {} }", "" },
		{ "class A { f() { return { m() {} } } }", "" },
		{ "class A { f() { class B { m() {} } } }", "B" },
		{ "class A { f() { class B {} } m() {} }", "A" },
		{ "a.class\nb\n{ m() }", "" },
		{ "x = { class: y, z: { m() {} } }", "" },
		{ "x = { class() { m() } }", "" },
		{ "class A { f() { '}\\''; \"{\\\\\"; /*/ } */ } // }\n m() {} }", "A" },
		{ "class A { f() { `} ${ { a: `${b}}` } } \\${ $` } m() {} }", "A" },
		{ "class A { f() { return /[/}]\\/'/.test(a) } m() {} }", "A" },
		{ "class A { f() { g(a.return / 2, (b) / 2, c++ / 2, d[0] / '/') } m() {} }", "A" },
		{ "/* class A { */ ({ m() {} })", "" },
		/* This pattern is taken for a division, and the brackets then show it. */
		{ "class A { f() { if (a) /}/.test(b); m() } }", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		const char *source = examples[i][0];
		_cleanup_(vector_freep) struct buffer bytes = {};
		const char *found = script_class(script_of(&bytes, source, strlen(source)),
						 strstr(source, "m()") - source + 1);

		if (strcmp(found ?: "", examples[i][1]) != 0)
			fail_msg("%s: %s", source, found ?: "none");
	}
}

TEST(a_function_waits_for_its_script_and_the_lines_outlast_a_generation)
{
	struct fixture *fixture = fixture_create();
	struct definitions *definitions = &fixture->definitions;

	script_give(fixture, SCRIPT_KEY, NULL);
	function_give(fixture, FUNCTION_KEY, SCRIPT_KEY, 25);
	assert_int_equal(first_line_of(fixture, FUNCTION_KEY), -1);
	definitions_take_outline(definitions, SCRIPT_KEY,
				 cursor_over((uint32_t[]){ 3, 0, 10, 20, 30 }, 20));
	assert_int_equal(first_line_of(fixture, FUNCTION_KEY), 13);

	for (uint64_t now = HOUR; now < 5 * HOUR; now += HOUR) {
		definitions_periodic(definitions, now);
		script_give(fixture, SCRIPT_KEY, NULL);
		function_give(fixture, FUNCTION_KEY + now, SCRIPT_KEY, 30);
		assert_int_equal(first_line_of(fixture, FUNCTION_KEY + now), 14);
	}
	assert_int_equal(definitions->rotations, 3);
	fixture_destroy(fixture);
}

TEST(a_script_that_could_not_be_read_costs_only_lines_and_is_tried_again)
{
	struct fixture *fixture = fixture_create();

	script_give(fixture, SCRIPT_KEY, NULL);
	function_give(fixture, FUNCTION_KEY, SCRIPT_KEY, 3);
	definitions_take_outline(&fixture->definitions, SCRIPT_KEY, cursor_over(NULL, 0));
	assert_int_equal(first_line_of(fixture, FUNCTION_KEY), 0);
	assert_int_equal(fixture->counters.scripts_unread, 1);

	script_give(fixture, SCRIPT_KEY, "a\nb\nc");
	function_give(fixture, FUNCTION_KEY, SCRIPT_KEY, 3);
	assert_int_equal(first_line_of(fixture, FUNCTION_KEY), 12);
	fixture_destroy(fixture);
}

TEST(scripts_that_nobody_reads_do_not_pile_up)
{
	struct fixture *fixture = fixture_create();

	for (uint64_t i = 1; i <= 3000; i++) {
		script_give(fixture, i * 1000 + SCRIPT_KEY, NULL);
		function_give(fixture, i * 1000 + FUNCTION_KEY, i * 1000 + SCRIPT_KEY, 0);
		assert_in_range(fixture->definitions.deferred_memory, 1, MIB / 4);
		assert_in_range(fixture->definitions.unread.count, 1, 512);
	}
	assert_int_equal(first_line_of(fixture, 1000 + FUNCTION_KEY), 0);
	fixture_destroy(fixture);
}

/* Each has 200,000 lines, and there is room for one. */
static void outline_give(struct fixture *fixture, uint64_t key)
{
	_cleanup_(vector_freep) struct u32_vector words = {};

	vector_push(&words, 200000);
	vector_push(&words, 0);
	while (words.count < 200002)
		vector_push(&words, key + words.count);
	definitions_take_outline(&fixture->definitions, key,
				 cursor_over(words.items, 4 * words.count));
}

TEST(large_outlines_evict_each_other_and_no_function)
{
	struct fixture *fixture = fixture_create();
	struct definitions *definitions = &fixture->definitions;

	for (uint64_t i = 1; i <= 20; i++) {
		script_give(fixture, i * 1000, NULL);
		function_give(fixture, i * 1000 + 1, i * 1000, i * 1000 + 5);
	}
	for (uint64_t i = 1; i <= 20; i++) {
		outline_give(fixture, i * 1000);
		assert_in_range(definitions->outlines.memory, 400000, MIB / 2 + KIB);
	}
	for (uint64_t i = 1; i <= 20; i++)
		assert_int_equal(first_line_of(fixture, i * 1000 + 1), 15);
	assert_int_equal(definitions->rotations, 0);

	/* A sample that cannot wait has the name, and later ones the line too. */
	function_give(fixture, 1002, 1000, 1006);
	definitions_name_deferred(definitions);
	assert_int_equal(first_line_of(fixture, 1002), 0);
	outline_give(fixture, 1000);
	assert_int_equal(first_line_of(fixture, 1002), 16);
	fixture_destroy(fixture);
}

TEST(source_is_scanned_at_a_bounded_rate)
{
	struct definitions definitions = {};
	size_t count = 0;

	assert_false(definitions_allow_scan(&definitions, 129 * MIB, HOUR));
	while (definitions_allow_scan(&definitions, 8 * MIB, HOUR))
		count++;
	assert_int_equal(count, 64);
	assert_true(definitions_allow_scan(&definitions, 8 * MIB, HOUR + SECOND));
}

RUN_TESTS(T(large_outlines_evict_each_other_and_no_function),
	  T(source_is_scanned_at_a_bounded_rate), T(each_position_has_the_line_that_a_count_gives),
	  T(code_past_the_last_counted_line_has_none),
	  T(a_method_has_the_class_whose_body_it_is_in),
	  T(a_function_waits_for_its_script_and_the_lines_outlast_a_generation),
	  T(a_script_that_could_not_be_read_costs_only_lines_and_is_tried_again),
	  T(scripts_that_nobody_reads_do_not_pile_up))
