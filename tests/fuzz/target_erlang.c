/* A walk of an Erlang process. The input picks a place, and then overwrites words of a sound state.
 */
#include "tests/fuzz/target.h"
#include "tests/support/erlang_state.h"

static struct beam state_create(uint8_t choice)
{
	struct beam beam = beam_create(choice & 1);

	beam_call(&beam, 0);
	beam_call(&beam, 1);
	if (choice & 2)
		beam_stop_at(&beam, beam.shared, beam.registers, true);
	else
		beam_stop_at(&beam, beam_code(&beam, 2, MADE_EPILOGUE), beam.sp, false);
	return beam;
}

static uint64_t word_get(const struct beam *beam, uint64_t index)
{
	uint64_t word;

	memcpy(&word, beam->target->memory.items + 8 * index, sizeof(word));
	return word;
}

/* Most words are zero and never read, so the damage goes to one that is set, or just after it. */
static void damage(struct beam *beam, struct cursor *input)
{
	uint64_t words = beam->target->memory.count / 8, choice = cursor_u8(input);
	uint64_t place = cursor_uint(input, 2) % words, value = cursor_uint(input, 2);

	while (place + 1 < words && !word_get(beam, place))
		place++;
	if (choice & 1)
		value = word_get(beam, value % words) ?: TARGET_START + 8 * (value % words);
	else if (choice & 2)
		value = cursor_u64(input);
	beam_put(beam, TARGET_START + 8 * ((place + (choice >> 6)) % words), value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, MIN(size, 256));
	uint8_t choice = cursor_u8(&input);
	struct beam beam = state_create(choice);
	struct target *target = beam.target;

	if (choice & 4)
		REQUIRE(target_walk(target) == STOP_WHOLE && target->end.depth >= 2);
	while (cursor_left(&input))
		damage(&beam, &input);
	target_walk(target);
	REQUIRE(target->reads <= READ_BUDGET + 2L * ERLANG_MAX_FOLLOWED &&
		target->end.depth <= target->frames.count);
	vector_foreach(frame, &target->frames) {
		struct interpreted_place place;

		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(strlen(place.name) <= 2 * ERLANG_MAX_ATOM_SIZE + 5 &&
				strlen(place.file) <= 4UL * ERLANG_MAX_FILE_CHARACTERS);
	}
	target_destroy(target);
	return 0;
}
