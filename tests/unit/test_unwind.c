#include "bpf/abi/rule.h"
#include "bpf/unwind/call_site.h"
#include "symbolize/unwind/instruction.h"
#include "tests/support/unit.h"

#define STACK_BOTTOM 0x10000UL
#define STACK_WORDS 64UL

struct unwind_env {
	uint64_t words[STACK_WORDS];
};

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	if (address % 8 || address - STACK_BOTTOM >= sizeof(env->words))
		return STOP_UNREADABLE;
	*ret = env->words[(address - STACK_BOTTOM) / 8];
	return STOP_NONE;
}

#include "bpf/unwind/unwind.h"

/* Most lead into the stack. */
static uint64_t word_make(uint64_t *seed)
{
	return random_below(seed, 8) ? STACK_BOTTOM + 8 * random_below(seed, STACK_WORDS) :
				       random_below(seed, 2 * STACK_BOTTOM);
}

static int16_t place_make(uint64_t *seed)
{
	static const int usual[] = { PLACE_SAME, PLACE_CFA, PLACE_CFA };
	uint64_t kind = random_below(seed, 8) ? (uint64_t)usual[random_below(seed, 3)] :
						random_below(seed, PLACE_KINDS);

	return PLACE(kind, -random_below(seed, 5));
}

TEST(the_short_way_for_plain_frames_changes_nothing)
{
	size_t steps = 0;
	uint64_t seed = 1;

	for (size_t round = 0; round < 200000; round++) {
		struct unwind_state quick = { .pc = word_make(&seed) - 1,
					      .known = ~random_below(&seed, 1UL << 32) |
						       random_below(&seed, 1UL << 32),
					      .saved = random_below(&seed, 1UL << 32),
					      .sp_inexact = !random_below(&seed, 8) },
				    slow;
		struct unwind_rule rule = {
			.kind = RULE_CFA,
			.base = random_below(&seed, 2) ? ARCH_SP :
							 ARCH_FP + !random_below(&seed, 8),
			.flags = random_below(&seed, random_below(&seed, 4) ? 2 : 8),
			.offset = 8 * (int32_t)random_below(&seed, 8),
			.return_address = place_make(&seed),
			.fp = place_make(&seed),
			.aux = place_make(&seed),
		};
		struct unwind_env env;
		enum stop stop;
		bool is_plain;

		for (size_t i = 0; i < STACK_WORDS; i++)
			env.words[i] = word_make(&seed);
		for (size_t i = 0; i < ARCH_REGISTERS; i++)
			quick.registers[i] = word_make(&seed);
		slow = quick;
		is_plain = unwind_is_plain(&quick, &rule);
		stop = unwind_step(&env, &quick, &rule);
		assert_int_equal(stop, unwind_step_any(&env, &slow, &rule));
		assert_memory_equal(&quick, &slow, sizeof(quick));
		steps += is_plain && !stop;
	}
	assert_true(steps > 20000);
}

static bool decoder_finds_call(uint64_t word)
{
	for (size_t length = CALL_SITE_ALIGNMENT; length < 8; length += CALL_SITE_ALIGNMENT) {
		struct cursor code = cursor_over((uint8_t *)&word + 8 - length, length);
		struct instruction instruction;

		if (instruction_decode(code, 0, &instruction) && instruction.length == length &&
		    instruction_calls(&instruction))
			return true;
	}
	return false;
}

TEST(call_sites_are_those_that_the_decoder_finds)
{
	/* The opcodes of calls, and the operands that decide their lengths. */
	static const uint8_t parts[] = { 0xff, 0xff, 0xe8, 0x10, 0x14, 0x15, 0x25, 0x50, 0x54,
					 0x90, 0x94, 0x97, 0xd0, 0xd6, 0x3f, 0x00, 0xe0, 0xc3 };
	size_t calls = 0;
	uint64_t seed = 1;

	for (size_t round = 0; round < 20000; round++) {
		uint64_t word = 0;

		for (size_t i = 0; i < sizeof(word); i++)
			word = word << 8 | parts[random_below(&seed, sizeof(parts))];
		assert_int_equal(call_may_end(word), decoder_finds_call(word));
		calls += call_may_end(word);
	}
	assert_in_range(calls, 1000, 10000);
}

RUN_TESTS(T(the_short_way_for_plain_frames_changes_nothing),
	  T(call_sites_are_those_that_the_decoder_finds))
