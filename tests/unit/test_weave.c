/*
 * Stacks are written from the leaf, a character for each frame. Native ones are: . foreign, U
 * a call of an interpreter that was not walked, o the runtime's own, m its collector, r a re-entry,
 * j compiled, l a loop and C a call. Interpreted ones are digits, and ? marks a gap.
 */
#include "bpf/abi/abi.h"
#include "daemon/host/runtimes/weave.h"
#include "tests/support/unit.h"

#define ROLE_LETTERS ".UomrjlC"
#define FRAME_SIZE 128
#define FUNCTION_SIZE 4096

/* The low halves of stack pointers wrap around in the middle of these stacks. */
#define FIRST_POINTER (0U - 3 * FRAME_SIZE)

struct example {
	const char *native;
	/*
	 * f is a frame, F ends a run, and a digit ends one in that native frame. a to e are the C
	 * functions of the first five native frames. i and I are as f and F if they are
	 * interpreted, g names a generated leaf, and k stands for missing frames.
	 */
	const char *interpreted;
	const char *woven;
	enum stop stop, interpreted_stop, woven_stop; /* whole unless they say otherwise */
	size_t fiber_depth;
};

static struct interpreted_frame frame_of(char letter)
{
	struct interpreted_frame frame = { FIRST_FUNCTION_KEY, 1, letter <= 'I', 0 };

	if (letter == 'i' || letter == 'I' || letter == 'g')
		frame.anchor = letter == 'g' ? ANCHOR_IF_GENERATED : ANCHOR_IF_INTERPRETED;
	if (letter == 'k')
		frame.key = KEY_NONE;
	if (letter <= '9')
		frame.anchor = FIRST_POINTER + (letter - '0') * FRAME_SIZE + 16;
	if (letter >= 'a' && letter <= 'e')
		frame.anchor = (letter - 'a' + 1) * FUNCTION_SIZE;
	return frame;
}

static void weave_example(const struct example *example, struct woven_stack *stack)
{
	size_t depth = strlen(example->native), count = strlen(example->interpreted);
	_cleanup_(freep) uint8_t *roles = xcalloc(depth + 1, 1);
	_cleanup_(freep) uint64_t *addresses = xcalloc(depth + 1, 8);
	_cleanup_(freep) uint32_t *pointers = xcalloc(depth + 1, 4);
	_cleanup_(freep) struct interpreted_frame *frames = xcalloc(count + 1, sizeof(*frames));
	struct interpreted_end end = { .depth = count,
				       .stop = example->interpreted_stop ?: STOP_WHOLE };

	for (size_t i = 0; i < depth; i++) {
		roles[i] = strchr(ROLE_LETTERS, example->native[i]) - ROLE_LETTERS;
		addresses[i] = (i + 1) * FUNCTION_SIZE + 100;
		pointers[i] = FIRST_POINTER + i * FRAME_SIZE;
	}
	for (size_t i = 0; i < count; i++)
		frames[i] = frame_of(example->interpreted[i]);
	if (example->fiber_depth)
		end.stack_start = (1UL << 32) + FIRST_POINTER + example->fiber_depth * FRAME_SIZE;
	reentries_fold(roles, depth);
	weave(&(struct merge_input){ roles, addresses, depth, pointers, depth,
				     example->stop ?: STOP_WHOLE, frames, end },
	      stack);
}

static void examples_check(const struct example *examples, size_t count)
{
	_cleanup_(vector_freep) struct woven_stack stack = {};

	for (const struct example *example = examples; example < examples + count; example++) {
		_cleanup_(vector_freep) struct buffer text = {};

		weave_example(example, &stack);
		vector_foreach(frame, &stack)
			vector_push(&text, frame->is_gap	 ? '?' :
					   frame->is_interpreted ? '0' + frame->index :
								   example->native[frame->index]);
		assert_string_equal(buffer_string(&text), example->woven);
		assert_int_equal(stack.has_gap, strchr(example->woven, '?') != NULL);
		assert_int_equal(stack.stop, example->woven_stop ?: STOP_WHOLE);
	}
}

#define CHECK(...)                                                 \
	do {                                                       \
		const struct example examples[] = { __VA_ARGS__ }; \
		examples_check(examples, ARRAY_SIZE(examples));    \
	} while (0)

#define WOVEN(native_, interpreted_, woven_, ...)                                                  \
	{                                                                                          \
		.native = (native_), .interpreted = (interpreted_), .woven = (woven_), __VA_ARGS__ \
	}

TEST(runs_with_addresses_take_the_place_of_their_calls)
{
	CHECK(WOVEN(".oCo.Co.", "f2ff5", ".o01o.234o."),
	      WOVEN("CoCo.", "f2", "Co01o."), /* a call that is beginning */
	      WOVEN("ooo", "Iff", "oo12o"),   /* the same, for the first call of a fiber */
	      WOVEN("jjCo.", "2", "0o."),
	      WOVEN("oooo.", "1f3", "o0oo12o."), /* the evaluator has no symbol */
	      WOVEN(".C.", "1f7", ".0.12", .stop = STOP_NO_RULE, .woven_stop = STOP_NO_RULE));
}

TEST(frames_that_cannot_be_placed_never_call_their_callers)
{
	CHECK(WOVEN("o.oo.", "f1", "o.01",
		    .woven_stop = STOP_INTERPRETER), /* a JIT hides the call */
	      WOVEN("o.oo.", "f1", "o.01", .stop = STOP_NO_RULE, .woven_stop = STOP_NO_RULE),
	      WOVEN(".C.", "1f7", ".012", .woven_stop = STOP_INTERPRETER), /* on another stack */
	      WOVEN("oCo.", "f9", "01", .stop = STOP_NO_RULE, .woven_stop = STOP_NO_RULE),
	      WOVEN("olCoCo.", "fFFF", "o0123",
		    .woven_stop = STOP_INTERPRETER), /* a run too many */
	      WOVEN("oCo.", "Ff", "o01", .interpreted_stop = STOP_TOO_DEEP,
		    .woven_stop = STOP_TOO_DEEP));
}

TEST(a_call_without_its_frames_is_marked)
{
	CHECK(WOVEN(".U.U.", "", ".U.U?."), WOVEN("Co.", "", "C?o."),
	      WOVEN("oCoo", "Fk", "o0o?o"),    /* a fiber has forgotten its resumer */
	      WOVEN("Co.U.", "0", "0o.U?."),   /* one interpreter inside another */
	      WOVEN("Co.Co.", "0", "0o.C?o."), /* a greenlet */
	      WOVEN("oooooooooCoCo.", "F", "ooooooooo0oC?o."), /* either call may be the run's */
	      WOVEN("CoCoC.Co.", "FF", "Co0o1.C?o."),	       /* a greenlet's call is beginning */
	      WOVEN(".o.", "fF", ".o."));		       /* the frames are another thread's */
}

TEST(compiled_code_has_no_position_in_a_small_helper)
{
	const char *natives[] = { "jCo.", "ojCo.", ".ojCo.", "..ojCo.", "olCo." };
	_cleanup_(vector_freep) struct woven_stack stack = {};

	for (size_t i = 0; i < ARRAY_SIZE(natives); i++) {
		weave_example(&(struct example){ .native = natives[i], .interpreted = "fF" },
			      &stack);
		vector_foreach(frame, &stack)
			assert_int_equal(frame->is_position_stale,
					 i < 3 && frame->is_interpreted && !frame->index);
	}
}

TEST(compiled_code_voids_what_only_the_interpreter_keeps)
{
	const char *natives[] = { "...ojCo.", "jCo.", "oCo." };
	_cleanup_(vector_freep) struct woven_stack stack = {};

	for (size_t i = 0; i < ARRAY_SIZE(natives); i++) {
		weave_example(&(struct example){ .native = natives[i], .interpreted = "iF" },
			      &stack);
		vector_foreach(frame, &stack)
			assert_int_equal(frame->is_position_stale,
					 i < 2 && frame->is_interpreted && !frame->index);
	}
	CHECK(WOVEN("oCo.", "iI", "o01o."), WOVEN("ojCo.", "iI", "o1o."),
	      WOVEN("ojCo.", "I", "o0o."));
}

TEST(a_generated_leaf_gets_its_name_only_if_it_is_there)
{
	CHECK(WOVEN("jj.oCo.", "gfF", "0.o12o."), WOVEN(".oCo.", "gfF", ".o12o."),
	      WOVEN("jCo.", "gfF", "12o."), /* it is the interpreter's own compiled code */
	      WOVEN("j", "gfF", "012", .stop = STOP_NO_RULE, .woven_stop = STOP_NO_RULE));
}

TEST(other_runs_are_matched_in_order)
{
	CHECK(WOVEN(".lCo.lCo.", "fFF", ".01o.2o."),
	      WOVEN("CoolCo.", "fF", "Coo01o."),    /* its frame is gone already */
	      WOVEN("CoC.oCo.", "FF", "0o1.oC?o."), /* a greenlet */
	      WOVEN("oolCo.", "FfF", "oo12o."),	    /* it is not called yet */
	      WOVEN("oojCo.", "FfF", "oo12o."),	    /* the same, from compiled code */
	      WOVEN("ojCoCo.", "fF", "oCo01o."),    /* compiled code has left its frame */
	      WOVEN("ojCojlC.", "fFF", "o01o2."),   /* compiled code is unwound */
	      WOVEN("ojoojo.", "fFF", "o01oo2o."),  /* its frame pointer hides the calls */
	      WOVEN("olCoj", "FfFF", "o0o123", .stop = STOP_NO_RULE, .woven_stop = STOP_NO_RULE));
}

TEST(functions_in_c_stand_where_they_are)
{
	CHECK(WOVEN("oooolC.", "bdF", "oo0oo12."), WOVEN("lCooo.", "Fd", "0oo1o."),
	      WOVEN("lCoo.", "Fa", "0o1o."));
}

TEST(a_broken_walk_invents_no_caller)
{
	CHECK(WOVEN(".CoCoC.", "1f", ".0o1", .interpreted_stop = STOP_INTERPRETER,
		    .woven_stop = STOP_INTERPRETER),
	      WOVEN(".oCoC.", "", ".o", .interpreted_stop = STOP_INTERPRETER,
		    .woven_stop = STOP_INTERPRETER));
}

TEST(a_fiber_is_whole_only_at_the_start_of_its_stack)
{
	CHECK(WOVEN("lCoo", "F", "0oo", .stop = STOP_BAD_FRAME, .fiber_depth = 4),
	      WOVEN("lCooo.", "F", "0oo", .stop = STOP_BAD_FRAME, .fiber_depth = 4),
	      WOVEN("lCoo", "F", "0oo", .stop = STOP_BAD_FRAME, .fiber_depth = 40,
		    .woven_stop = STOP_BAD_FRAME));
}

TEST(any_stacks_keep_their_order_and_the_limit)
{
	_cleanup_(vector_freep) struct woven_stack stack = {};
	uint64_t seed = 3;

	for (size_t round = 0; round < 20000; round++) {
		_cleanup_(vector_freep) struct buffer native = {}, interpreted = {};
		size_t most = round % 500 ? 12 : MAX_USER_FRAMES;
		int64_t last[2] = { -1, -1 };

		for (size_t i = random_below(&seed, most + 1); i; i--)
			vector_push(&native, ROLE_LETTERS[random_below(&seed, 6)]);
		for (size_t i = random_below(&seed, most + 1); i; i--)
			vector_push(&interpreted,
				    "ffFFab0259"[random_below(&seed, 6 + round % 2 * 4)]);
		weave_example(&(struct example){ buffer_string(&native),
						 buffer_string(&interpreted), "",
						 round % 3 ? STOP_WHOLE : STOP_NO_RULE,
						 round % 7 ? STOP_WHOLE : STOP_INTERPRETER, 0,
						 round % 5 },
			      &stack);
		assert_true(stack.count <= MAX_USER_FRAMES);
		vector_foreach(frame, &stack) {
			if (frame->is_gap)
				continue;
			assert_true(frame->index > last[frame->is_interpreted]);
			assert_true(frame->index <
				    (frame->is_interpreted ? interpreted : native).count);
			last[frame->is_interpreted] = frame->index;
		}
		if (stack.stop == STOP_WHOLE && interpreted.count > 1 &&
		    strcspn(buffer_string(&native), "jlC") < MIN(round % 5 ?: most, native.count))
			assert_int_equal(last[1], interpreted.count - 1);
	}
}

TEST(a_reentry_goes_on_with_the_run_of_its_caller)
{
	CHECK(WOVEN("oCrCoC.", "fFF", "o01o2."), WOVEN("oCroCoC.", "fFF", "o01o2."),
	      WOVEN("CrCrC.", "fF", "01."), WOVEN("orC.", "F", "or0."),
	      WOVEN("CrooC.", "FF", "0roo1."));
}

RUN_TESTS(T(runs_with_addresses_take_the_place_of_their_calls), T(other_runs_are_matched_in_order),
	  T(frames_that_cannot_be_placed_never_call_their_callers),
	  T(a_call_without_its_frames_is_marked), T(a_reentry_goes_on_with_the_run_of_its_caller),
	  T(compiled_code_has_no_position_in_a_small_helper),
	  T(compiled_code_voids_what_only_the_interpreter_keeps),
	  T(a_generated_leaf_gets_its_name_only_if_it_is_there),
	  T(functions_in_c_stand_where_they_are), T(a_broken_walk_invents_no_caller),
	  T(a_fiber_is_whole_only_at_the_start_of_its_stack),
	  T(any_stacks_keep_their_order_and_the_limit))
