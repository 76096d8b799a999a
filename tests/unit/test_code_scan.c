#include <link.h>

#include "bpf/unwind/code_scan_state.h"
#include "symbolize/unwind/instruction.h"
#include "tests/support/unit.h"

#define WALKER static

struct subject {
	struct code_scan scan;
	const uint8_t *code; /* it has the addresses from CODE_START */
	size_t size;
};

#define CODE_START 0x10000UL

typedef struct subject *walk_handle;

static struct code_scan *code_scan_of(walk_handle subject)
{
	return &subject->scan;
}

static bool code_read(walk_handle subject, uint64_t address, uint8_t *to)
{
	if (address - CODE_START > subject->size - CODE_LINE)
		return false;
	memcpy(to, subject->code + (address - CODE_START), CODE_LINE);
	return true;
}

#include "bpf/unwind/code_scan.h"

static int libc_take(struct dl_phdr_info *info, size_t size, void *context)
{
	struct subject *subject = context;

	(void)size;
	for (size_t i = 0; strstr(info->dlpi_name, "libc.so") && i < info->dlpi_phnum; i++) {
		if (!(info->dlpi_phdr[i].p_flags & PF_X))
			continue;
		subject->code = (const uint8_t *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
		subject->size = info->dlpi_phdr[i].p_filesz;
	}
	return subject->code != NULL;
}

static void effect_check(const struct code_effect *effect, const struct instruction *expected,
			 uint64_t address)
{
	assert_int_equal(effect->length, expected->length);
	assert_int_equal(effect->flow == CODE_CALLS, instruction_calls(expected));
	assert_int_equal(effect->flow == CODE_RETURNS, expected->flow == FLOW_RETURN);
	if (expected->flow == FLOW_JUMP || expected->flow == FLOW_BRANCH) {
		assert_int_equal(effect->flow,
				 expected->flow == FLOW_JUMP ? CODE_JUMPS : CODE_BRANCHES);
		assert_int_equal(address + effect->target, expected->target);
	}
	assert_int_equal(effect->sp_origin == SP_FROM_ELSEWHERE, expected->sp.base == BASE_OTHER);
	assert_int_equal(effect->sp_origin == SP_FROM_FP, expected->sp.base == BASE_FP);
	if (expected->sp.base != BASE_OTHER)
		assert_int_equal(effect->sp_change, expected->sp.offset);
}

/* The readers of files have a decoder of their own, which on x86-64 is Zydis. */
TEST(all_of_libc_decodes_as_it_does_for_unwind_tables)
{
	struct subject subject = {};
	struct instruction expected;
	size_t followed = 0, declined = 0;

	assert_true(dl_iterate_phdr(libc_take, &subject));
	for (size_t at = 0; at + CODE_BUFFER_SIZE < subject.size; at += expected.length) {
		if (!instruction_decode(cursor_over(subject.code + at, CODE_AHEAD), CODE_START + at,
					&expected)) {
			expected.length = instruction_set.alignment;
			continue;
		}
		subject.scan.path.pc = CODE_START + at;
		code_fetch(&subject);
		code_decode(&subject);
		if (subject.scan.effect.flow == CODE_STOPS) {
			declined += !instruction_ends_block(&expected);
			continue;
		}
		effect_check(&subject.scan.effect, &expected, CODE_START + at);
		followed++;
	}
	assert_true(followed > 100000 && declined < followed / 100);
}

TEST(a_scan_of_any_bytes_ends_within_its_limits)
{
	static uint8_t code[4096];
	struct subject subject = { .code = code, .size = sizeof(code) };
	uint64_t seed = 1;

	for (size_t round = 0; round < 20000; round++) {
		int result;

		for (size_t i = 0; i < 16; i++)
			code[random_below(&seed, sizeof(code))] = random_below(&seed, 256);
		result = code_scan_run(&subject, CODE_START + random_below(&seed, sizeof(code)),
				       round % 2 == 1, 8 * (int32_t)random_below(&seed, 8),
				       UINT32_MAX);
		assert_in_range(result, SCAN_UNKNOWN, SCAN_TAIL_CALL);
		assert_in_range(subject.scan.steps, 1, MAX_SCAN_STEPS);
		assert_true(abs(subject.scan.path.sp) <= MAX_GUESSED_FRAME + 8);
	}
}

RUN_TESTS(T(all_of_libc_decodes_as_it_does_for_unwind_tables),
	  T(a_scan_of_any_bytes_ends_within_its_limits))
