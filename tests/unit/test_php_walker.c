/* PHP's state, made by hand and then damaged. */
#include <stdio.h>

#include "tests/support/php_state.h"
#include "tests/support/unit.h"

#define WILD 0xdead0000UL

/* @expected has the frames from the leaf. A bar ends a run, and ? is a frame without a name. */
static void walk_check(struct target *target, enum stop stop, const char *expected)
{
	_cleanup_(vector_freep) struct buffer text = {};

	assert_int_equal(target_walk(target), stop);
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

struct shop {
	uint64_t price, total; /* functions */
	uint64_t leaf, middle; /* their frames */
};

#define SHOP "Shop::price:11| array_map:0 total:21 {main}:2|"

static struct target *shop_create(uint32_t version, struct shop *ret)
{
	struct target *target = php_create(version);

	ret->price = php_user(target, "Shop", "price", 10);
	ret->total = php_user(target, NULL, "total", 20);
	ret->middle = php_call(target, ret->total, 0);
	php_call(target, php_internal(target, "array_map"), 0);
	ret->leaf = php_call(target, ret->price, PHP_CALL_FROM_C);
	return target;
}

TEST(damage_ends_the_stack_or_costs_one_name)
{
	for (uint32_t version = 0; version < PHP_VERSIONS; version++) {
		struct shop at;
		struct target *target = shop_create(version, &at);
		uint64_t name = php_get(target, at.total + PHP_FUNCTION_NAME);
		const char *cut = "Shop::price:11| array_map:0";
		const struct {
			uint64_t address, word;
			enum stop stop;
			const char *frames;
		} cases[] = {
			{ at.leaf + PHP_FRAME_CALLER, WILD, STOP_INTERPRETER, "Shop::price:11|" },
			{ at.leaf + PHP_FRAME_CALLER, at.leaf, STOP_INTERPRETER,
			  "Shop::price:11|" },
			{ at.middle + PHP_FRAME_FUNCTION, 3, STOP_INTERPRETER, cut },
			{ at.total + PHP_FUNCTION_TYPE, 9, STOP_INTERPRETER, cut },
			{ name + PHP_STRING_LENGTH, UINT64_MAX, STOP_INTERPRETER, cut },
			{ at.total + PHP_FUNCTION_NAME, at.total, STOP_INTERPRETER, cut },
			/* A worker has not touched these pages of opcache's memory. */
			{ at.middle + PHP_FRAME_FUNCTION, WILD, STOP_WHOLE,
			  "Shop::price:11| array_map:0 ?:0 {main}:2|" },
			{ at.price + PHP_FUNCTION_CLASS, WILD, STOP_WHOLE,
			  "?:0| array_map:0 total:21 {main}:2|" },
			{ at.total + target->walk.runtime.php.function_file, WILD, STOP_WHOLE,
			  SHOP },
			{ at.middle + PHP_FRAME_INSTRUCTION, php_instruction(target, at.price, 0),
			  STOP_WHOLE, "Shop::price:11| array_map:0 total:0 {main}:2|" },
		};

		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			uint64_t before = php_get(target, cases[i].address);

			walk_check(target, STOP_WHOLE, SHOP);
			php_put(target, cases[i].address, cases[i].word, 8);
			walk_check(target, cases[i].stop, cases[i].frames);
			php_put(target, cases[i].address, before, 8);
		}
		target_destroy(target);
	}
}

TEST(the_leafs_line_is_from_registers_that_fit_its_frame)
{
	struct shop at;
	struct target *target = shop_create(0, &at);
	struct unwind_state *leaf = &target->walk.state;

	leaf->known = ALL_REGISTERS;
	leaf->registers[PHP_FRAME_REGISTER] = at.middle;
	leaf->registers[PHP_INSTRUCTION_REGISTER] = php_instruction(target, at.price, 3);
	walk_check(target, STOP_WHOLE, SHOP);
	leaf->registers[PHP_FRAME_REGISTER] = at.leaf;
	walk_check(target, STOP_WHOLE, "Shop::price:13| array_map:0 total:21 {main}:2|");
	assert_int_equal(target->frames.items[0].anchor, ANCHOR_IF_INTERPRETED);
	leaf->registers[PHP_INSTRUCTION_REGISTER] += PHP_INSTRUCTION_SIZE;
	walk_check(target, STOP_WHOLE, SHOP);
	target->walk.runtime.php.hides_instruction = true;
	walk_check(target, STOP_WHOLE, "Shop::price:0| array_map:0 total:21 {main}:2|");
	target_destroy(target);
}

TEST(a_key_is_shared_by_equal_functions_and_by_no_others)
{
	struct shop at;
	struct target *target = shop_create(0, &at);
	uint64_t name = php_get(target, at.total + PHP_FUNCTION_NAME) + PHP_STRING_TEXT;
	uint64_t file = php_get(target, at.total + target->walk.runtime.php.function_file);
	struct interpreted_place place;

	walk_check(target, STOP_WHOLE, SHOP);
	target->walk.seed++;
	php_put(target, at.leaf + PHP_FRAME_FUNCTION, php_user(target, "Shop", "price", 10), 8);
	target_walk(target);
	assert_int_equal(target->counters.definitions, 4);

	php_put(target, name + 4, 'x', 1);
	walk_check(target, STOP_WHOLE, "Shop::price:0| array_map:0 totax:21 {main}:2|");
	php_put(target, file + PHP_STRING_TEXT, 'o', 1);
	target_walk(target);
	assert_true(definitions_find(&target->definitions, target->frames.items[2].key, 0, &place));
	assert_string_equal(place.file, "opp.php");
	target_destroy(target);
}

static void name_change(struct target *target, uint64_t function, char first)
{
	php_put(target, php_get(target, function + PHP_FUNCTION_NAME) + PHP_STRING_TEXT, first, 1);
}

TEST(a_declared_function_is_read_once_in_a_request)
{
	struct shop at;
	struct target *target = shop_create(0, &at);
	uint64_t closure = 1U << target->walk.runtime.php.closure_bit;

	php_request(target, 1);
	php_put(target, at.price + PHP_FUNCTION_FLAGS, closure, 4);
	walk_check(target, STOP_WHOLE, SHOP);
	name_change(target, at.price, 'P');
	name_change(target, at.total, 'T');
	walk_check(target, STOP_WHOLE, "Shop::Price:11| array_map:0 total:21 {main}:2|");

	/* In the next request, in another process, and once the daemon has forgotten it. */
	php_request(target, 2);
	walk_check(target, STOP_WHOLE, "Shop::Price:11| array_map:0 Total:21 {main}:2|");
	name_change(target, at.price, 'p');
	name_change(target, at.total, 't');
	target->walk.seed++;
	walk_check(target, STOP_WHOLE, SHOP);
	target->counters.definitions = 0;
	definitions_ask_again(&target->definitions);
	walk_check(target, STOP_WHOLE, SHOP);
	assert_int_equal(target->counters.definitions, 4);
	target_destroy(target);
}

/* With key_mix() over whole words, these two would have one key under any seed. */
TEST(a_flipped_top_bit_cannot_be_cancelled)
{
	const uint64_t top = 1UL << 63;

	assert_int_equal(key_mix(key_mix(7, top), top | top >> 29), key_mix(key_mix(7, 0), 0));
	assert_int_not_equal(php_digest_mix(php_digest_mix(7, top), top | top >> 29),
			     php_digest_mix(php_digest_mix(7, 0), 0));
}

TEST(a_string_that_changes_under_a_walk_defines_nothing)
{
	struct shop at;
	struct target *target = shop_create(0, &at);
	uint64_t name = php_get(target, at.total + PHP_FUNCTION_NAME), digest;

	target_walk(target);
	assert_int_equal(php_string_load(target, name), PHP_LOADED);
	digest = target->walk.word;
	assert_true(php_part_add(target, PART_NAME, name, digest));
	php_put(target, name + PHP_STRING_TEXT, 'x', 1);
	target->piece_room = 1;
	assert_false(php_part_add(target, PART_NAME, name, digest));
	assert_int_equal(target->piece_room, 1);
	target_destroy(target);
}

TEST(a_definition_that_found_no_room_comes_again)
{
	struct shop at;
	struct target *target = shop_create(0, &at);

	php_request(target, 1);
	target->piece_room = 5;
	walk_check(target, STOP_WHOLE, "Shop::price:11| ?:0 ?:0 ?:0|");
	target->piece_room = SIZE_MAX;
	walk_check(target, STOP_WHOLE, SHOP);
	target_destroy(target);
}

TEST(another_thread_has_no_frames)
{
	struct shop at;
	struct target *target = shop_create(0, &at);

	target->walk.is_main_thread = false;
	target->walk.stack_pointer = MADE_STACK_POINTER - (1UL << 30);
	target->walk.thread_pointer = target->walk.stack_pointer + 4096;
	walk_check(target, STOP_NONE, "");
	/* An embedder runs PHP on a thread of its own. */
	target->walk.stack_pointer = MADE_STACK_POINTER;
	target->walk.thread_pointer = MADE_STACK_POINTER + 4096;
	walk_check(target, STOP_WHOLE, SHOP);
	target_destroy(target);
}

TEST(generators_that_yield_from_others_are_in_order)
{
	const size_t counts[] = { 1, 2, PHP_DELEGATOR_RING_SIZE + 1, PHP_DELEGATOR_RING_SIZE + 2,
				  4000 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct target *target = php_create(i);
		uint64_t functions[7];

		for (uint32_t n = 0; n < ARRAY_SIZE(functions); n++)
			functions[n] = php_user(target, NULL, "generate", 10 * n);
		php_resume(target, functions, ARRAY_SIZE(functions), counts[i]);
		assert_int_equal(target_walk(target), STOP_WHOLE);
		assert_int_equal(target->end.depth, counts[i] + 1);
		for (size_t n = 0; n < counts[i]; n++) {
			const struct interpreted_frame *frame = &target->frames.items[n];

			assert_int_equal(frame->position & POSITION_MASK,
					 (counts[i] - 1 - n) % ARRAY_SIZE(functions) * 10 + 1);
			assert_int_equal(frame->ends_run, !n);
		}
		target_destroy(target);
	}
}

TEST(a_cycle_of_generators_ends_the_walk)
{
	struct target *target = php_create(0);
	uint64_t function = php_user(target, NULL, "generate", 10);
	uint64_t outermost = php_resume(target, &function, 1, 3);

	php_put(target, outermost + target->walk.runtime.php.generator_delegate, outermost, 8);
	walk_check(target, STOP_TOO_DEEP, "generate:11|");
	target_destroy(target);
}

TEST(only_calls_on_the_running_native_stack_end_runs)
{
	struct target *target = php_create(PHP_VERSIONS - 1);
	const struct php_layout *layout = &target->walk.runtime.php;
	uint64_t function = php_user(target, NULL, "f", 10), attribute = php_user(target, 0, 0, 5);
	uint64_t generator, bottom;

	php_call(target, php_internal(target, "start"), 0);
	bottom = php_call(target, php_named(target, PHP_TYPE_INTERNAL, NULL, NULL), 0);
	php_call(target, function, PHP_CALL_FROM_C);
	generator = php_resume(target, &function, 1, 1);
	php_put(target, generator + layout->generator_values + PHP_VALUE_TYPE, 7, 1);
	php_call(target, attribute, PHP_CALL_FROM_C);
	php_put(target, attribute + layout->function_instructions, 0, 8);
	php_call(target, 0, PHP_CALL_FROM_C);
	php_call(target, function, PHP_CALL_FROM_C);
	php_call(target, php_internal(target, NULL), 0);
	walk_check(target, STOP_WHOLE, "f:11| f:11 f:11| start:0 {main}:2");
	php_put(target, bottom + PHP_FRAME_INSTRUCTION, 0, 8);
	php_put(target, bottom + PHP_FRAME_FUNCTION, WILD, 8);
	walk_check(target, STOP_WHOLE, "f:11| f:11 f:11| start:0 {main}:2");
	target_destroy(target);
}

TEST(a_fiber_switch_gives_the_running_stacks_frames_or_none)
{
	const uint64_t inner = 1UL << 40, outer = 2UL << 40;
	const char *whole = "suspend:0 f:11| resume:0 {main}:2";
	struct target *target = php_create(PHP_VERSIONS - 1);
	const struct php_layout *layout = &target->walk.runtime.php;
	uint64_t globals = target->walk.runtime.root, current = globals + layout->globals_frame;
	uint64_t resumer = php_call(target, php_internal(target, "resume"), 0);
	uint64_t fiber = php_fiber_start(target, inner), bottom = php_get(target, current), leaf;
	uint64_t context = php_get(target, globals + layout->globals_context);

	php_call(target, php_user(target, NULL, "f", 10), PHP_CALL_FROM_C);
	leaf = php_call(target, php_internal(target, "suspend"), 0);
	php_put(target, fiber + layout->fiber_frame, leaf, 8);
	walk_check(target, STOP_WHOLE, whole);

	/* It is being resumed. */
	php_put(target, current, resumer, 8);
	walk_check(target, STOP_WHOLE, whole);
	php_put(target, context + PHP_CONTEXT_STACK_POINTER, target->walk.stack_pointer, 8);
	walk_check(target, STOP_INTERPRETER, "");

	/* It is being suspended, first on its own stack and then on its resumer's. */
	php_put(target, current, leaf, 8);
	php_put(target, bottom + PHP_FRAME_CALLER, 0, 8);
	assert_int_equal(target_walk(target), STOP_WHOLE);
	assert_int_equal(target->end.depth, 3);
	assert_int_equal(target->frames.items[2].key, KEY_NONE);
	target->walk.stack_pointer = outer;
	walk_check(target, STOP_WHOLE, "");

	/* It has ended. */
	php_put(target, bottom + PHP_FRAME_CALLER, resumer, 8);
	php_put(target, current, bottom, 8);
	walk_check(target, STOP_WHOLE, "resume:0 {main}:2|");
	target_destroy(target);
}

TEST(a_generator_that_is_not_running_yet_has_an_old_caller)
{
	for (uint32_t version = 0; version < PHP_VERSIONS; version++) {
		struct target *target = php_create(version);
		struct php_layout *layout = &target->walk.runtime.php;
		uint64_t function = php_user(target, NULL, "f", 10);
		uint64_t generator = php_resume(target, &function, 1, 1);

		walk_check(target, STOP_WHOLE, "f:11| {main}:2|");
		php_put(target, generator + layout->generator_flags, 0, 1);
		walk_check(target, STOP_NONE, "");
		php_put(target, generator + layout->generator_values + PHP_VALUE_TYPE, 7, 1);
		walk_check(target, STOP_WHOLE, "f:11 {main}:2|");
		layout->resume_start = target->walk.state.pc - target->walk.end.base;
		layout->resume_size = 1;
		walk_check(target, STOP_NONE, "");
		target_destroy(target);
	}
}

TEST(a_trampoline_is_left_out)
{
	struct target *target = php_create(0);
	uint64_t function = php_user(target, "Shop", "absent", 10);

	php_put(target, function + PHP_FUNCTION_FLAGS, PHP_FUNCTION_IS_TRAMPOLINE, 4);
	php_call(target, function, 0);
	walk_check(target, STOP_WHOLE, "{main}:2|");
	target_destroy(target);
}

TEST(a_call_without_a_frame_is_shown_once)
{
	struct target *target = php_create(PHP_VERSIONS - 1);
	uint64_t caller = php_user(target, NULL, "f", 10), callee = php_internal(target, "trim");

	php_frameless_call(target, caller, callee);
	php_call(target, caller, 0);
	walk_check(target, STOP_WHOLE, "trim:0 f:11 {main}:2|");
	assert_int_equal(target->frames.items[0].anchor, ANCHOR_IF_INTERPRETED);
	php_call(target, callee, 0);
	walk_check(target, STOP_WHOLE, "trim:0 f:11 {main}:2|");
	target_destroy(target);
}

TEST(recursion_reads_its_function_once_and_ends_at_the_limit)
{
	struct target *target = php_create(0);
	uint64_t function = php_user(target, "Shop", "down", 10);

	for (size_t i = 0; i < 2000; i++)
		php_call(target, function, 0);
	assert_int_equal(target_walk(target), STOP_WHOLE);
	assert_true(target->reads < 300);
	for (size_t i = 0; i < MAX_INTERPRETED_FRAMES; i++)
		php_call(target, function, 0);
	assert_int_equal(target_walk(target), STOP_TOO_DEEP);
	assert_int_equal(target->end.depth, MAX_INTERPRETED_FRAMES);
	target_destroy(target);
}

RUN_TESTS(T(damage_ends_the_stack_or_costs_one_name),
	  T(the_leafs_line_is_from_registers_that_fit_its_frame),
	  T(a_key_is_shared_by_equal_functions_and_by_no_others),
	  T(a_declared_function_is_read_once_in_a_request),
	  T(a_flipped_top_bit_cannot_be_cancelled),
	  T(a_string_that_changes_under_a_walk_defines_nothing),
	  T(a_definition_that_found_no_room_comes_again), T(another_thread_has_no_frames),
	  T(generators_that_yield_from_others_are_in_order), T(a_cycle_of_generators_ends_the_walk),
	  T(only_calls_on_the_running_native_stack_end_runs),
	  T(a_fiber_switch_gives_the_running_stacks_frames_or_none),
	  T(a_generator_that_is_not_running_yet_has_an_old_caller), T(a_trampoline_is_left_out),
	  T(a_call_without_a_frame_is_shown_once),
	  T(recursion_reads_its_function_once_and_ends_at_the_limit))
