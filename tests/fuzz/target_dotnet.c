/* A walk of .NET's frames. The input overwrites words of a sound state, and picks the leaf. */
#include "tests/fuzz/target.h"
#include "tests/support/dotnet_state.h"

static uint64_t word_get(const struct made_dotnet *made, uint64_t index)
{
	uint64_t word;

	memcpy(&word, made->target->memory.items + 8 * index, sizeof(word));
	return word;
}

/* Most words are zero and never read, so the damage goes to one that is set, or just after it. */
static void damage(struct made_dotnet *made, struct cursor *input)
{
	uint64_t words = (made->free - TARGET_START) / 8, choice = cursor_u8(input);
	uint64_t place = cursor_uint(input, 2) % words, value = cursor_uint(input, 2);

	while (place + 1 < words && !word_get(made, place))
		place++;
	if (choice & 1)
		value = word_get(made, value % words) ?: TARGET_START + 8 * (value % words);
	else if (choice & 2)
		value = cursor_u64(input);
	else
		value = word_get(made, place) ^ value << (choice & 0x3c);
	made_words(made, TARGET_START + 8 * (place + (choice >> 6)), value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t leaves[] = { MADE_LEAF,	 MADE_STUB,  MADE_RUNTIME_CODE, MADE_TOTAL,
					   MADE_HANDLER, MADE_PRICE, MADE_PRICE + 0x3e8 };
	struct cursor input = cursor_over(data, MIN(size, 256));
	struct made_dotnet made = made_dotnet_create();
	struct target *target = made.target;
	uint8_t choice = cursor_u8(&input);

	made_stack_fill(&made);
	made_words(&made, made.thread + 8, MADE_SLOT + 64);
	made_words(&made, MADE_SLOT + 64, 1, UINT64_MAX, MADE_SLOT + 128, MADE_SLOT, 1, 1);
	REQUIRE(made_dotnet_walk(&made, MADE_LEAF, MADE_SLOT - 48, MADE_SLOT - 8) == STOP_WHOLE);
	while (cursor_left(&input))
		damage(&made, &input);
	target->walk.seed++;
	target->walk.runtime.dotnet.has_module_slot = choice >> 7;
	made_dotnet_walk(&made, leaves[choice % ARRAY_SIZE(leaves)] + choice / 16, MADE_SLOT - 48,
			 MADE_SLOT - 8);
	REQUIRE(target->reads <= READ_BUDGET && target->end.depth <= target->frames.count);
	vector_foreach(frame, &target->frames) {
		struct unread_member *member =
			members_find(&target->definitions.members, frame->key);
		struct interpreted_place place;

		if (member)
			definitions_name_member(&target->definitions, member, NULL);
		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(strlen(place.name) <= 4UL * MAX_PART_CHARACTERS);
	}
	target_destroy(target);
	return 0;
}
