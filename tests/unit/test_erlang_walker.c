/* The BEAM's state, made by hand and then damaged. */
#include <stdio.h>

#include "tests/support/erlang_state.h"
#include "tests/support/unit.h"

#define WILD 0xdead0000UL
#define CALLERS "shop:total/1:22 shop:main/0:12|"

enum {
	MAIN,
	TOTAL,
	PRICE
};

/* @expected has the frames from the leaf. A bar marks the root. */
static void walk_check(struct beam *beam, enum stop stop, const char *expected)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct target *target = beam->target;

	assert_int_equal(target_walk(target), stop);
	for (size_t i = 0; i < target->end.depth; i++) {
		const struct interpreted_frame *frame = &target->frames.items[i];
		struct interpreted_place place = { .name = "?" };
		char words[64];

		definitions_find(&target->definitions, frame->key, frame->position, &place);
		snprintf(words, sizeof(words), "%s%s:%u%s", i ? " " : "", place.name, place.line,
			 frame->ends_run && frame->anchor == ANCHOR_IS_ROOT ? "|" : "");
		buffer_append_string(&text, words);
	}
	assert_string_equal(buffer_string(&text), expected);
}

/* It is about to return from price(). */
static struct beam shop_create(bool atoms_are_binaries)
{
	struct beam beam = beam_create(atoms_are_binaries);

	beam_call(&beam, MAIN);
	beam_call(&beam, TOTAL);
	beam_stop_at(&beam, beam_code(&beam, PRICE, MADE_EPILOGUE), beam.sp, false);
	return beam;
}

TEST(frames_have_names_files_and_lines)
{
	for (int are_binaries = 0; are_binaries < 2; are_binaries++) {
		struct beam beam = shop_create(are_binaries);
		struct interpreted_place place;

		beam_function_name(&beam, PRICE, "Elixir.My.Shop", "price");
		walk_check(&beam, STOP_WHOLE, "My.Shop.price/2:31 " CALLERS);
		assert_true(definitions_find(&beam.target->definitions,
					     beam.target->frames.items->key, 0, &place));
		assert_string_equal(place.file, "caf\xc3\xa9.erl");
		target_destroy(beam.target);
	}
}

TEST(unwritten_slots_of_the_innermost_frame_are_no_callers)
{
	struct beam beam = shop_create(false);

	beam_call(&beam, MAIN);
	beam_stop_at(&beam, beam_code(&beam, PRICE, MADE_BODY), beam.sp, false);
	walk_check(&beam, STOP_WHOLE, "shop:price/2:31 " CALLERS);
	target_destroy(beam.target);
}

TEST(calls_from_one_place_in_a_row_are_one_frame)
{
	struct beam beam = shop_create(false);

	for (int i = 0; i < 20; i++)
		beam_call(&beam, TOTAL);
	beam.target->walk.state.registers[ARCH_SP] = beam.sp;
	walk_check(&beam, STOP_WHOLE, "shop:price/2:31 " CALLERS);
	target_destroy(beam.target);
}

TEST(under_c_the_stack_pointer_is_where_the_code_takes_it_from)
{
	struct beam beam = shop_create(false);
	struct unwind_state *stopped = &beam.target->walk.state;

	beam_stop_at(&beam, beam.shared, beam.registers, true);
	stopped->registers[ARCH_FP] = beam.sp + 16;
	walk_check(&beam, STOP_WHOLE, CALLERS);
	beam_stop_at(&beam, beam_code(&beam, PRICE, MADE_CALL_OF_C), beam.registers, true);
	stopped->registers[ARCH_FP] = beam.sp + 16;
	walk_check(&beam, STOP_WHOLE, "shop:price/2:31 shop:main/0:12|");

	/* The native walk has lacked a table, so the register is unknown. */
	beam_stop_at(&beam, WILD, beam.registers - 256, true);
	beam_put(&beam, beam.registers - 8, beam.shared);
	walk_check(&beam, STOP_WHOLE, CALLERS);
	beam_put(&beam, beam.registers - 8, beam_code(&beam, PRICE, MADE_CALL_OF_C));
	walk_check(&beam, STOP_INTERPRETER, "");
	target_destroy(beam.target);
}

TEST(a_stack_that_the_collector_has_moved_ends_as_the_last_did)
{
	struct beam beam = shop_create(false);
	uint64_t heap = beam.process + beam.target->walk.runtime.erlang.process_heap;

	beam_stop_at(&beam, beam.shared, beam.registers, true);
	walk_check(&beam, STOP_WHOLE, CALLERS);
	beam_put(&beam, heap, WILD);
	beam_put(&beam, heap + 8, WILD + 4096);
	walk_check(&beam, STOP_WHOLE, CALLERS);
	beam.target->walk.seed++;
	walk_check(&beam, STOP_INTERPRETER, "");
	target_destroy(beam.target);
}

TEST(a_new_module_at_an_old_address_has_its_own_names)
{
	struct beam beam = shop_create(false);

	walk_check(&beam, STOP_WHOLE, "shop:price/2:31 " CALLERS);
	beam_function_name(&beam, PRICE, "shop", "cost");
	beam_put(&beam, beam.digest, 1);
	walk_check(&beam, STOP_WHOLE, "shop:cost/2:31 " CALLERS);
	target_destroy(beam.target);
}

TEST(a_dirty_scheduler_has_frames_only_while_it_runs_the_process)
{
	struct beam beam = shop_create(false);
	const struct erlang_layout *layout = &beam.target->walk.runtime.erlang;
	uint64_t names = beam_code(&beam, PRICE, ERLANG_INFO_NAMES);

	beam_put(&beam, beam.scheduler + ERLANG_SCHEDULER_TYPE, 1);
	beam_put(&beam, beam.process + layout->process_current, names);
	beam_put(&beam, beam.process + layout->process_resume, names + ERLANG_NAMES_SIZE);
	walk_check(&beam, STOP_WHOLE, "[scheduler]:0|");
	beam_put(&beam, beam.process + layout->process_state, ERLANG_RUNS_DIRTY);
	walk_check(&beam, STOP_WHOLE, "shop:price/2:0 " CALLERS);
	target_destroy(beam.target);
}

TEST(damage_ends_the_stack)
{
	for (size_t i = 0; i < 6; i++) {
		struct beam beam = shop_create(false);
		const struct {
			uint64_t address, word;
			enum stop stop;
			const char *frames;
		} cases[] = {
			{ beam.scheduler + ERLANG_SCHEDULER_THREAD, WILD, STOP_NONE, "" },
			{ beam.scheduler + ERLANG_SCHEDULER_PROCESS, WILD, STOP_INTERPRETER, "" },
			{ beam.target->walk.runtime.erlang.code_index, 3, STOP_INTERPRETER, "" },
			{ beam.header, UINT32_MAX, STOP_INTERPRETER, "" },
			{ beam.header + ERLANG_HEADER_LINES, WILD, STOP_INTERPRETER, "" },
			{ beam_code(&beam, TOTAL, ERLANG_INFO_NAMES), WILD, STOP_INTERPRETER,
			  "shop:price/2:31" },
		};

		beam_put(&beam, cases[i].address, cases[i].word);
		walk_check(&beam, cases[i].stop, cases[i].frames);
		target_destroy(beam.target);
	}
}

RUN_TESTS(T(frames_have_names_files_and_lines),
	  T(unwritten_slots_of_the_innermost_frame_are_no_callers),
	  T(calls_from_one_place_in_a_row_are_one_frame),
	  T(under_c_the_stack_pointer_is_where_the_code_takes_it_from),
	  T(a_stack_that_the_collector_has_moved_ends_as_the_last_did),
	  T(a_new_module_at_an_old_address_has_its_own_names),
	  T(a_dirty_scheduler_has_frames_only_while_it_runs_the_process), T(damage_ends_the_stack))
