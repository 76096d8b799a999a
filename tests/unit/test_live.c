/* The parts of lsprofd top that need no terminal. */
#include "base/clock.h"
#include "daemon/live/draw.h"
#include "daemon/live/keys.h"
#include "proto/profile/labels.h"
#include "tests/support/unit.h"

static const char *const names[] = {
	"main",
	"",
	"\033]0;title\a",
	"one\r\ntwo",
	"\xff\x9b",
	"~(",
	"%s%n",
	"e\u0301\u202e\u202c",
	"\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22\u6f22",
};

static const char *name_pick(uint64_t *seed)
{
	return names[random_below(seed, ARRAY_SIZE(names))];
}

static struct profile *window_make(uint64_t *seed, size_t samples)
{
	static const char *const keys[] = { SERVICE_KEY, "comm", "thread_name" };
	struct profile *profile = profile_create();

	profile->types[0] = profile->period_type = profile_type(profile, "cpu", "nanoseconds");
	profile->type_count = 1;
	profile->period = MILLISECOND;
	profile->duration = SECOND;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct profile_line line = {
			.function = profile_add_function(profile, names[i], names[i],
							 i % 2 ? "a.py" : "", 1),
		};

		profile_add_location(
			profile,
			(struct profile_location){ .address = i,
						   .mapping = PROFILE_NONE,
						   .lines = profile_add_lines(profile, &line, 1) });
	}
	while (samples--) {
		struct profile_label labels[ARRAY_SIZE(keys)];
		uint32_t stack[4];

		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			labels[i] = (struct profile_label){
				.key = profile_add_string(profile, keys[i]),
				.text = profile_add_string(profile, name_pick(seed))
			};
		for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
			stack[i] = random_below(seed, ARRAY_SIZE(names));
		profile_add_sample(profile,
				   profile_add_labels(profile, labels,
						      random_below(seed, ARRAY_SIZE(keys) + 1)),
				   stack, 1 + random_below(seed, ARRAY_SIZE(stack)),
				   &(int64_t){ MILLISECOND });
	}
	return profile;
}

/* Each line fits, and has no control character outside its styles. Figures need 20 columns. */
static void frame_check(char *frame, struct terminal terminal)
{
	for (size_t row = 0; row < terminal.rows; row++) {
		_cleanup_(vector_freep) struct buffer plain = {};
		const char *at = strsep(&frame, "\n");

		assert_non_null(at);
		for (; *at; at++) {
			if (at[0] == '\033' && at[1] == '[') {
				at += 2 + strspn(at + 2, "0123456789;");
				assert_int_equal(*at, 'm');
				continue;
			}
			assert_in_range((uint8_t)*at, ' ', 0xf4);
			vector_push(&plain, *at);
		}
		assert_in_range(terminal_width(buffer_string(&plain)), 0, terminal.columns);
	}
}

TEST(any_keys_at_any_size_leave_a_frame_that_fits)
{
	static const int keys[] = {
		KEY_ENTER,  KEY_ENTER,	   KEY_ENTER, KEY_DOWN, KEY_DOWN,      KEY_UP,
		KEY_TAB,    KEY_BACK_TAB,  KEY_END,   KEY_HOME, KEY_PAGE_DOWN, KEY_PAGE_UP,
		KEY_ESCAPE, KEY_BACKSPACE, '/',	      'm',	0xe6,	       's',
		'l',	    'p',	   'z',	      '?'
	};
	_cleanup_(browser_deinit) struct browser browser = {
		.title = "\033[2J",
		.view = { .keys = &(struct string_vector){},
			  .terminal = { .columns = 79, .rows = 24 } },
		.recent = { .span = 10 * SECOND, .memory_limit = SIZE_MAX },
	};
	size_t deepest = 0;
	uint64_t seed = 1;

	for (int step = 0; step < 3000; step++) {
		_cleanup_(freep) char *frame = NULL;

		if (step % 5 == 4) {
			recent_add(&browser.recent, window_make(&seed, random_below(&seed, 20)));
			browser_update(&browser);
		}
		if (step % 7 == 6)
			browser_resize(&browser,
				       (struct terminal){ .columns = 20 + random_below(&seed, 99),
							  .rows = 1 + random_below(&seed, 40),
							  .has_colour = true,
							  .has_unicode = step % 2 });
		/* The last steps go as deep as there is. */
		browser_press(&browser, step < 2500 ? keys[random_below(&seed, ARRAY_SIZE(keys))] :
					step < 2600 ? KEY_ESCAPE :
						      KEY_ENTER);
		deepest = MAX(deepest, browser.depth);
		frame = browser_draw(&browser, step % 3 ? NULL : name_pick(&seed));
		frame_check(frame, browser.view.terminal);
	}
	assert_int_equal(deepest, MAX_BROWSER_DEPTH);
}

TEST(recent_windows_are_bounded_by_number_time_and_memory)
{
	_cleanup_(recent_clear) struct recent recent = { .span = NEVER, .memory_limit = SIZE_MAX };
	uint64_t seed = 1;

	for (int i = 0; i < 2 * RECENT_WINDOWS; i++)
		assert_int_equal(recent_add(&recent, window_make(&seed, 1)), i >= RECENT_WINDOWS);
	recent.span = 3 * SECOND;
	recent_add(&recent, window_make(&seed, 1));
	assert_int_equal(recent.count, 3);
	recent.memory_limit = 1;
	recent_add(&recent, window_make(&seed, 1));
	assert_int_equal(recent.count, 1);
}

TEST(a_sequence_may_come_in_parts)
{
	_cleanup_(vector_freep) struct buffer typed = {};

	for (const char *byte = "\033[6~"; *byte; byte++) {
		assert_int_equal(key_take(&typed, false), KEY_NONE);
		vector_push(&typed, *byte);
	}
	buffer_append_string(&typed, "\033[1;5Qq\033");
	assert_int_equal(key_take(&typed, false), KEY_PAGE_DOWN);
	assert_int_equal(key_take(&typed, false), KEY_UNKNOWN);
	assert_int_equal(key_take(&typed, false), 'q');
	assert_int_equal(key_take(&typed, false), KEY_NONE);
	assert_int_equal(key_take(&typed, true), KEY_ESCAPE);
}

RUN_TESTS(T(any_keys_at_any_size_leave_a_frame_that_fits),
	  T(recent_windows_are_bounded_by_number_time_and_memory), T(a_sequence_may_come_in_parts))
