/*
 * Reads damaged copies of ELF files under the sanitizers. Whatever comes out must pass the daemon's
 * checks, and be safe to walk by. FUZZ_ROUNDS, FUZZ_SEED and FUZZ_FILE make a longer run.
 */
#include "base/io.h"
#include "daemon/host/files/files.h"
#include "daemon/samples/stack_copy.h"
#include "symbolize/names/elf_names.h"
#include "symbolize/sandbox/reader.h"
#include "symbolize/unwind/table.h"
#include "tests/support/names.h"
#include "tests/support/unit.h"

#define STACK_ADDRESS 0x10000
#define STACK_WORDS 64

static uint64_t setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : fallback;
}

/* Most of a file is code, so most damage is aimed at its headers and tables. */
static void damage(struct elf_file *whole, uint8_t *copy, size_t size, uint64_t *seed)
{
	static const char *const sections[] = { ".eh_frame", ".eh_frame",   ".eh_frame_hdr",
						".dynsym",   ".dynamic",    ".text",
						".plt",	     ".init_array", ".gopclntab" };
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };

	for (uint64_t count = 1 + random_below(seed, 12); count; count--) {
		struct cursor part =
			elf_section(whole, sections[random_below(seed, ARRAY_SIZE(sections))]).data;
		size_t at = random_below(seed, 2) ? random_below(seed, 1024) :
						    size - 1 - random_below(seed, 2048);

		if (cursor_left(&part) && random_below(seed, 4))
			at = part.position - whole->image.position +
			     random_below(seed, cursor_left(&part));
		if (at < size)
			copy[at] = random_below(seed, 2) ? random_below(seed, 256) :
							   edges[random_below(seed, 5)];
	}
}

static void rules_walk(const struct unwind_table *table, uint64_t *seed)
{
	const struct space space = { .origin = &(struct origin){} };
	uint64_t stack[STACK_WORDS];
	struct sample sample = {};

	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = STACK_ADDRESS + 8 * random_below(seed, STACK_WORDS + 8);
	stack_copy_add(&sample.copy, STACK_ADDRESS, stack, sizeof(stack));
	vector_foreach(rule, &table->rules) {
		sample.state = (struct unwind_state){ .known = ALL_REGISTERS };
		memcpy(sample.state.registers, stack, sizeof(sample.state.registers));
		assert_in_range(stack_copy_step(&sample, &space, rule), STOP_NONE, STOP_COUNT - 1);
	}
	stack_copy_deinit(&sample.copy);
}

static bool copy_read(const uint8_t *copy, size_t size, uint64_t *seed)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	_cleanup_(name_list_deinit) struct name_list list = {};
	_cleanup_(elf_names_deinit) struct elf_names names = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};

	if (elf_file_init(&file, copy, size))
		return false;
	unwind_table_build(&file, &facts, &table);
	assert_true(unwind_table_is_valid(&table));
	rules_walk(&table, seed);
	for (int i = 0; i < 20; i++)
		vector_push(&offsets, random_below(seed, size));
	u64_vector_sort_unique(&offsets);
	elf_names_init(&names, &(struct name_sources){ .program = &file, .reads_ahead = true },
		       &offsets);
	elf_names_list(&names, &list);
	assert_true(name_list_survives_encoding(&list));
	return table.rows.count > 1;
}

static void file_fuzz(const char *path)
{
	uint64_t seed = setting("FUZZ_SEED", 6), rounds = setting("FUZZ_ROUNDS", 1000),
		 with_rules = 0;
	_cleanup_(elf_file_deinit) struct elf_file whole = {};
	_cleanup_(vector_freep) struct buffer image = {};

	assert_int_equal(io_read_file(path, 64 * MIB, &image), 0);
	assert_int_equal(elf_file_init(&whole, image.items, image.count), 0);
	for (uint64_t round = 0; round < rounds; round++) {
		size_t size =
			random_below(&seed, 8) ? image.count : 1 + random_below(&seed, image.count);
		_cleanup_(freep) uint8_t *copy = xmemdup(image.items, size);

		damage(&whole, copy, size, &seed);
		with_rules += copy_read(copy, size, &seed);
	}
	assert_in_range(with_rules, rounds / 2, rounds);
}

TEST(a_damaged_program)
{
	file_fuzz(getenv("FUZZ_FILE") ?: "/bin/true");
}

TEST(a_damaged_vdso)
{
	struct file_id id;
	_cleanup_(closep) int fd = vdso_open(&id);
	_cleanup_(freep) char *path = xasprintf("/proc/self/fd/%d", fd);

	file_fuzz(path);
}

RUN_TESTS(T(a_damaged_program), T(a_damaged_vdso))
