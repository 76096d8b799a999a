/* Scripts' lines, and the definitions that wait for them. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "bpf/abi/abi.h"
#include "daemon/host/runtimes/definitions.h"
#include "symbolize/runtimes/script_lines.h"
#include "tests/support/unit.h"

#define SCRIPT_KEY 100
#define FUNCTION_KEY 200

struct fixture {
	struct counters counters;
	uint64_t defined[KEY_SETS * KEY_WAYS];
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

TEST(each_position_has_the_line_that_a_count_gives)
{
	_cleanup_(vector_freep) struct buffer text = {}, script = {};
	struct script_lines lines = {};
	int64_t line = 1;

	srandom(1);
	/* Some blocks of 64 Ki characters have many lines, and some none. */
	while (text.count < 500000)
		vector_push(&text, text.count / 100000 % 2 ? 'x' : "\r\nxxx"[random() % 5]);
	for (struct cursor rest = cursor_over(text.items, text.count); cursor_left(&rest);)
		script_lines_add(&lines, cursor_slice(&rest, MIN(cursor_left(&rest), 1000)));
	script_make(&script, "name", 0, &lines.starts);
	for (size_t i = 0; i + 1 < text.count; i++) {
		assert_int_equal(script_line((const struct script *)script.items, i), line);
		line += text.items[i] == '\n' ||
			(text.items[i] == '\r' && text.items[i + 1] != '\n');
	}
	assert_string_equal(script_file((const struct script *)script.items), "name");
	vector_free(&lines.starts);
}

TEST(code_past_the_last_counted_line_has_none)
{
	_cleanup_(freep) char *text =
		memset(xcalloc(MAX_SCRIPT_LINES + 9, 1), '\n', MAX_SCRIPT_LINES + 9);
	_cleanup_(vector_freep) struct buffer script = {};
	struct script_lines lines = {};

	script_lines_add(&lines, cursor_over(text, MAX_SCRIPT_LINES + 9));
	script_make(&script, "", 0, &lines.starts);
	assert_int_equal(script_line((const struct script *)script.items, MAX_SCRIPT_LINES - 1),
			 MAX_SCRIPT_LINES);
	assert_int_equal(script_line((const struct script *)script.items, MAX_SCRIPT_LINES + 5), 0);
	vector_free(&lines.starts);
}

TEST(a_function_waits_for_its_script_and_the_lines_outlast_a_generation)
{
	struct fixture *fixture = fixture_create();
	struct definitions *definitions = &fixture->definitions;

	script_give(fixture, SCRIPT_KEY, NULL);
	function_give(fixture, FUNCTION_KEY, SCRIPT_KEY, 25);
	assert_int_equal(first_line_of(fixture, FUNCTION_KEY), -1);
	definitions_take_lines(
		definitions, SCRIPT_KEY,
		&(struct u32_vector){ .items = (uint32_t[]){ 10, 20, 30 }, .count = 3 });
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
	definitions_take_lines(&fixture->definitions, SCRIPT_KEY, NULL);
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

RUN_TESTS(T(each_position_has_the_line_that_a_count_gives),
	  T(code_past_the_last_counted_line_has_none),
	  T(a_function_waits_for_its_script_and_the_lines_outlast_a_generation),
	  T(a_script_that_could_not_be_read_costs_only_lines_and_is_tried_again),
	  T(scripts_that_nobody_reads_do_not_pile_up))
