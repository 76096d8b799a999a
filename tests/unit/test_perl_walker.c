/* Perl's state, made by hand and then damaged. */
#include <stdio.h>

#include "tests/support/perl_state.h"
#include "tests/support/unit.h"

#define WILD 0xdead0000UL
#define CALLERS "(sort):22| (eval):21 Shop::total:20 (main):3|"

/* @expected has the frames from the leaf. A bar ends a run, and ? is a frame without a name. */
static void walk_check(struct target *target, enum stop stop, const char *expected)
{
	_cleanup_(vector_freep) struct buffer text = {};

	assert_int_equal(target_walk(target), stop);
	for (size_t i = 0; i < target->end.depth; i++) {
		const struct interpreted_frame *frame = &target->frames.items[i];
		struct interpreted_place place = { .name = "?", .file = "app.pl" };
		char words[64];

		definitions_find(&target->definitions, frame->key, frame->position, &place);
		snprintf(words, sizeof(words), "%s%s:%u%s", i ? " " : "", place.name, place.line,
			 frame->ends_run ? "|" : "");
		buffer_append_string(&text, words);
		assert_string_equal(place.file, "app.pl");
	}
	assert_string_equal(buffer_string(&text), expected);
}

TEST(each_build_is_walked_and_a_second_walk_reads_less)
{
	for (uint32_t build = 0; build < PERL_BUILDS; build++) {
		struct perl_shop at;
		struct target *target = perl_shop_create(build, &at);
		size_t reads;

		walk_check(target, STOP_WHOLE, PERL_SHOP);
		reads = target->reads;
		walk_check(target, STOP_WHOLE, PERL_SHOP);
		assert_true(target->reads < reads * 2 / 3);
		target_destroy(target);
	}
}

TEST(damage_ends_the_stack_or_costs_one_line)
{
	for (uint32_t build = 0; build < PERL_BUILDS; build++) {
		struct perl_shop at;
		struct target *target = perl_shop_create(build, &at);
		const struct perl_layout *layout = &target->walk.runtime.perl;
		uint64_t stack = perl_stack(target);
		const char *coarse = "Shop::price:11 (sort):22| (eval):21 Shop::total:20 (main):2|";
		const struct {
			uint64_t address, word;
			enum stop stop;
			const char *frames;
		} cases[] = {
			{ at.leaf + layout->context_sub, WILD, STOP_INTERPRETER, "" },
			{ at.leaf + layout->context_sub, at.caller, STOP_INTERPRETER, "" },
			{ at.leaf + layout->context_cop, WILD, STOP_INTERPRETER, "Shop::price:11" },
			{ at.caller + PERL5_COP_FILE, WILD, STOP_INTERPRETER, "Shop::price:11" },
			{ at.price + PERL5_SV_SIZE + PERL5_CV_NAME, stack, STOP_INTERPRETER, "" },
			{ stack + PERL5_STACK_PREVIOUS, WILD, STOP_INTERPRETER,
			  "Shop::price:11 (sort):22|" },
			{ stack + PERL5_STACK_PREVIOUS, stack, STOP_INTERPRETER,
			  "Shop::price:11 (sort):22|" },
			{ stack + PERL5_STACK_TOP, MADE_CONTEXTS, STOP_NONE, "" },
			{ at.branch + PERL5_OP_FIRST_CHILD, at.branch, STOP_WHOLE, coarse },
			{ at.branch + PERL5_OP_FIRST_CHILD, WILD, STOP_WHOLE, coarse },
		};

		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			uint64_t sound = perl_get(target, cases[i].address);

			memset(target->walk.perl.sites, 0, sizeof(target->walk.perl.sites));
			perl_put(target, cases[i].address, cases[i].word, 8);
			walk_check(target, cases[i].stop, cases[i].frames);
			perl_put(target, cases[i].address, sound, 8);
		}
		target_destroy(target);
	}
}

TEST(a_call_that_begins_or_ends_has_no_line_of_another_sub)
{
	struct perl_shop at;
	struct target *target = perl_shop_create(1, &at);
	const struct perl_layout *layout = &target->walk.runtime.perl;

	perl_run_at(target, at.caller, perl_op(target, 1, 0));
	walk_check(target, STOP_WHOLE, "Shop::price:10 " CALLERS);

	perl_put(target, at.leaf + layout->context_sub, 0, 8);
	perl_run_at(target, perl_cop(target, 11, 0), perl_op(target, layout->op_leavesub, 0));
	walk_check(target, STOP_WHOLE, CALLERS);

	/* The context is being made, and has the statement of an earlier call. */
	perl_put(target, at.leaf + layout->context_cop, perl_cop(target, 99, 0), 8);
	perl_run_at(target, at.caller, perl_op(target, 1, 0));
	walk_check(target, STOP_WHOLE, CALLERS);
	target_destroy(target);
}

TEST(names_are_of_the_effective_glob_and_in_utf8)
{
	struct perl_shop at;
	struct target *target = perl_shop_create(PERL_BUILDS - 1, &at);
	uint64_t glob = perl_get(target, at.price + PERL5_SV_SIZE + PERL5_CV_NAME);
	uint64_t other = perl_glob(target, perl_stash(target, "Caf\xe9"), "bill");
	uint64_t slots = perl_get(target, other + PERL5_SV_VALUE);

	walk_check(target, STOP_WHOLE, PERL_SHOP);
	perl_put(target, slots + PERL5_GP_EFFECTIVE_GV, other, 8);
	perl_put(target, glob + PERL5_SV_VALUE, slots, 8);
	walk_check(target, STOP_WHOLE, "Café::bill:11 " CALLERS);
	target_destroy(target);
}

TEST(a_thread_without_an_interpreter_has_no_frames)
{
	for (uint32_t build = 0; build < 2; build++) {
		struct perl_shop at;
		struct target *target = perl_shop_create(build, &at);

		walk_check(target, STOP_WHOLE, PERL_SHOP);
		target->walk.is_main_thread = false;
		target->walk.stack_pointer = target->walk.thread_pointer - 64;
		perl_put(target, at.key_slot, 0, 8);
		walk_check(target, STOP_NONE, "");
		target_destroy(target);
	}
}

TEST(a_definition_that_the_ring_has_refused_is_sent_again)
{
	struct perl_shop at;
	struct target *target = perl_shop_create(1, &at);

	target->piece_room = 0;
	walk_check(target, STOP_WHOLE, "?:0 ?:0| ?:0 ?:0 ?:0|");
	target->piece_room = SIZE_MAX;
	walk_check(target, STOP_WHOLE, PERL_SHOP);
	target_destroy(target);
}

RUN_TESTS(T(each_build_is_walked_and_a_second_walk_reads_less),
	  T(damage_ends_the_stack_or_costs_one_line),
	  T(a_call_that_begins_or_ends_has_no_line_of_another_sub),
	  T(names_are_of_the_effective_glob_and_in_utf8),
	  T(a_thread_without_an_interpreter_has_no_frames),
	  T(a_definition_that_the_ring_has_refused_is_sent_again))
