/* A walk of Perl's frames. The input picks a build, and then overwrites words of a sound state. */
#include "tests/fuzz/target.h"
#include "tests/support/perl_state.h"

/* Each change is to a word that is set, since most others are never read. */
static void state_damage(struct target *target, struct cursor *input)
{
	_cleanup_(vector_freep) struct u64_vector set = {};

	for (uint64_t offset = 0; offset < target->memory.count; offset += 8)
		if (perl_get(target, TARGET_START + offset))
			vector_push(&set, TARGET_START + offset);
	while (set.count && cursor_left(input)) {
		uint64_t place = set.items[cursor_u8(input) % set.count];
		uint64_t other = set.items[cursor_u8(input) % set.count];
		uint8_t choice = cursor_u8(input);

		if (choice % 4 == 0)
			perl_put(target, place + choice / 32, cursor_u8(input), 1);
		else if (choice % 4 == 1)
			perl_put(target, place, cursor_u64(input), 8);
		else
			perl_put(target, place, choice % 2 ? other : perl_get(target, other), 8);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, MIN(size, 256));
	struct perl_shop at;
	struct target *target = perl_shop_create(cursor_u8(&input) % PERL_BUILDS, &at);

	state_damage(target, &input);
	target_walk(target);
	REQUIRE(target->reads <= READ_BUDGET && target->end.depth <= target->frames.count);
	vector_foreach(frame, &target->frames) {
		struct interpreted_place place;

		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(strlen(place.name) <= 4 * MAX_PART_CHARACTERS + 2 &&
				strlen(place.file) <= MAX_PART_CHARACTERS);
	}
	target_destroy(target);
	return 0;
}
