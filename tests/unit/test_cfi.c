#include <dwarf.h>

#include "base/io.h"
#include "symbolize/sandbox/reader.h"
#include "symbolize/unwind/cfi_records.h"
#include "symbolize/unwind/table.h"
#include "tests/support/elf_writer.h"
#include "tests/support/unit.h"

#define FUNCTION(writer, start, size, ...)                                             \
	elf_writer_add_function(writer, start, size, (const uint8_t[]){ __VA_ARGS__ }, \
				sizeof((const uint8_t[]){ __VA_ARGS__ }))

#define MERGED_SIZE 200

#define ADVANCE(bytes) (DW_CFA_advance_loc | (bytes))

static struct unwind_rule rule_at(struct elf_writer *writer, uint64_t position)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	struct file_facts facts = {};

	if (!writer->image.count)
		elf_writer_finish(writer);
	assert_int_equal(elf_file_init(&file, writer->image.items, writer->image.count), 0);
	unwind_table_build(&file, &facts, &table);
	assert_true(unwind_table_is_valid(&table));
	return table.rules.items
		[table.rows
			 .items[vector_upper_bound(&table.rows, offset, TEXT_OFFSET + position) - 1]
			 .rule];
}

static void cfa_check(struct unwind_rule rule, enum rule_kind kind, int base, int offset)
{
	assert_int_equal(rule.kind, kind);
	assert_int_equal(rule.base, base);
	assert_int_equal(rule.offset, offset);
}

static void stop_check(struct unwind_rule rule, enum stop stop)
{
	cfa_check(rule, RULE_STOP, 0, stop);
}

TEST(rows_follow_the_program_in_either_section)
{
	for (int in_debug_frame = 0; in_debug_frame < 2; in_debug_frame++) {
		_cleanup_(elf_writer_deinit) struct elf_writer writer = { .in_debug_frame =
										  in_debug_frame };

		FUNCTION(&writer, 16, 32, ADVANCE(4), DW_CFA_def_cfa_offset, 16,
			 DW_CFA_offset | ARCH_FP, 2, ADVANCE(4), DW_CFA_remember_state,
			 DW_CFA_def_cfa_register, ARCH_FP, DW_CFA_restore | ARCH_FP, ADVANCE(4),
			 DW_CFA_restore_state);
		stop_check(rule_at(&writer, 15), STOP_NONE);
		cfa_check(rule_at(&writer, 19), RULE_CFA, ARCH_SP, 8);
		cfa_check(rule_at(&writer, 20), RULE_CFA, ARCH_SP, 16);
		cfa_check(rule_at(&writer, 24), RULE_CFA, ARCH_FP, 16);
		assert_int_equal(rule_at(&writer, 24).fp, PLACE_SAME);
		cfa_check(rule_at(&writer, 47), RULE_CFA, ARCH_SP, 16);
		assert_int_equal(rule_at(&writer, 47).fp, PLACE(PLACE_CFA, -2));
		stop_check(rule_at(&writer, 48), STOP_NONE);
	}
}

TEST(a_broken_program_costs_only_the_rest_of_its_function)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};

	FUNCTION(&writer, 0, 16, ADVANCE(4), 0x3e, ADVANCE(4));
	FUNCTION(&writer, 16, 16, DW_CFA_restore_state);
	FUNCTION(&writer, 32, 16, DW_CFA_def_cfa_expression, 99, DW_OP_lit0);
	FUNCTION(&writer, 48, 16, DW_CFA_def_cfa_expression, 3, DW_OP_skip, 0xfd, 0xff);
	FUNCTION(&writer, 64, 16, DW_CFA_nop);
	FUNCTION(&writer, 80, UINT64_MAX - 16, DW_CFA_nop);
	cfa_check(rule_at(&writer, 3), RULE_CFA, ARCH_SP, 8);
	for (uint64_t position = 4; position < 64; position += 12)
		stop_check(rule_at(&writer, position), STOP_UNSUPPORTED);
	cfa_check(rule_at(&writer, 64), RULE_CFA, ARCH_SP, 8);
	stop_check(rule_at(&writer, 80), STOP_NONE);
}

TEST(an_undefined_return_address_is_the_root)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};

	FUNCTION(&writer, 0, 16, DW_CFA_undefined, ARCH_LR);
	stop_check(rule_at(&writer, 8), STOP_WHOLE);
}

TEST(expressions_become_rules)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};

	FUNCTION(&writer, 0, 16, DW_CFA_def_cfa_expression, 5, DW_OP_breg0 + ARCH_SP, 24,
		 DW_OP_deref, DW_OP_plus_uconst, 8);
	FUNCTION(&writer, 16, 16, DW_CFA_def_cfa_expression, 8, DW_OP_breg0 + ARCH_SP, 8,
		 DW_OP_breg9, 0, DW_OP_lit8, DW_OP_mul, DW_OP_plus, DW_OP_deref);
	/* A PLT: 8 more from the eleventh byte of each 16. */
	FUNCTION(&writer, 32, 32, DW_CFA_def_cfa_expression, 12, DW_OP_breg0 + ARCH_SP, 8,
		 DW_OP_bregx, ARCH_REGISTERS, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge,
		 DW_OP_lit3, DW_OP_shl, DW_OP_plus);
	cfa_check(rule_at(&writer, 0), RULE_CFA_LOAD, ARCH_SP, 24);
	assert_int_equal(rule_at(&writer, 0).addend, 8);
	cfa_check(rule_at(&writer, 16), RULE_CFA_INDEXED, ARCH_SP, 8);
	assert_int_equal(rule_at(&writer, 16).index, 9);
	cfa_check(rule_at(&writer, 58), RULE_CFA, ARCH_SP, 8);
	cfa_check(rule_at(&writer, 59), RULE_CFA, ARCH_SP, 16);
}

TEST(code_without_cfi_needs_a_balanced_stack)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};
#ifdef ARCH_X86_64
	/* push rbp; mov rbp, rsp; nop; pop rbp; ret. Then without the mov, and without the pop. */
	static const uint8_t code[3][64] = { { 0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3 },
					     { 0x55, 0x90, 0x90, 0x90, 0x90, 0x5d, 0xc3 },
					     { 0x55, 0x48, 0x89, 0xe5, 0x90, 0x90, 0xc3 } };
	const uint64_t body = 4;
#else
	/* stp x29, x30, [sp, -16]!; mov x29, sp; ldp x29, x30, [sp], 16; ret. Then likewise. */
	static const uint32_t code[3][16] = { { 0xa9bf7bfd, 0x910003fd, 0xa8c17bfd, 0xd65f03c0 },
					      { 0xa9bf7bfd, 0xd503201f, 0xa8c17bfd, 0xd65f03c0 },
					      { 0xa9bf7bfd, 0x910003fd, 0xd503201f, 0xd65f03c0 } };
	const uint64_t body = 8;
#endif

	buffer_append(&writer.text, code, sizeof(code));
	cfa_check(rule_at(&writer, 0), RULE_CFA, ARCH_SP, ENTRY_CFA_OFFSET);
	cfa_check(rule_at(&writer, body), RULE_CFA, ARCH_FP, 16);
	cfa_check(rule_at(&writer, 64 + body), RULE_CFA, ARCH_SP, 16);
	stop_check(rule_at(&writer, 128 + body), STOP_NONE);
}

TEST(the_daemon_refuses_a_table_that_makes_no_sense)
{
	struct unwind_rule rules[] = { {}, { .kind = RULE_CFA } };
	struct table_row rows[] = { { 0, 0 }, { 8, 1 }, { 16, 0 } };
	struct unwind_table table = { .rules = { rules, 2, 2 }, .rows = { rows, 3, 3 } };

	assert_true(unwind_table_is_valid(&table));
	rows[1].rule = 2;
	assert_false(unwind_table_is_valid(&table));
	rows[1] = (struct table_row){ 16, 1 };
	assert_false(unwind_table_is_valid(&table));
	rows[1].offset = 8;
	rules[1] = RULE_STOPPING(STOP_COUNT);
	assert_false(unwind_table_is_valid(&table));
	rules[1] = RULE_STOPPING(STOP_BUSY);
	assert_false(unwind_table_is_valid(&table));
}

static void layer_make(struct code_map *map, struct code_layer *layer, uint64_t *seed,
		       int32_t *marks)
{
	uint64_t longest = 1 + random_below(seed, 60);

	for (uint64_t at = random_below(seed, 9), end;
	     (end = at + 1 + random_below(seed, longest)) < MERGED_SIZE;
	     at = end + random_below(seed, 9)) {
		int32_t mark = 1 + (int32_t)random_below(seed, 1000);

		code_layer_add(map, layer, (struct code_range){ .start = at, .end = end },
			       (struct unwind_rule){ .kind = RULE_CFA, .offset = mark });
		while (at < end)
			marks[at++] = mark;
	}
}

TEST(merged_layers_show_the_topmost_rule_at_each_address)
{
	for (uint64_t round = 0, seed = 1; round < 2000; round++) {
		_cleanup_(code_map_deinit) struct code_map map;
		int32_t shown[MERGED_SIZE] = {};

		code_map_init(&map, false);
		for (int i = 0; i < 3; i++) {
			enum layer_order order = random_below(&seed, 2);
			int32_t marks[MERGED_SIZE] = {};
			struct code_layer layer = {};

			layer_make(&map, &layer, &seed, marks);
			code_map_merge(&map, &layer, order);
			for (size_t at = 0; at < MERGED_SIZE; at++) {
				const struct code_range *range = code_map_find(&map, at);

				if (marks[at] && (order == LAYER_ABOVE || !shown[at]))
					shown[at] = marks[at];
				assert_int_equal(range ? code_map_rule(&map, range)->offset : 0,
						 shown[at]);
			}
		}
	}
}

TEST(the_index_gives_the_records_that_a_whole_read_does)
{
	_cleanup_(cfi_records_deinit) struct cfi_records all = {}, near = {};
	_cleanup_(vector_freep) struct u64_vector addresses = {};
	_cleanup_(vector_freep) struct buffer image = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};

	assert_int_equal(io_read_file("/bin/bash", GIB, &image), 0);
	assert_int_equal(elf_file_init(&file, image.items, image.count), 0);
	cfi_records_from_eh_frame(&all, &file);
	assert_true(all.functions.count > 100);
	vector_push(&addresses, 0);
	for (size_t i = 0; i < all.functions.count; i += 3) {
		vector_push(&addresses, all.functions.items[i].start);
		vector_push(&addresses, all.functions.items[i].end - 1);
	}
	cfi_records_near(&near, &file, &addresses);
	assert_int_equal(near.functions.count, addresses.count / 2);
	for (size_t i = 0; i < near.functions.count; i++) {
		assert_int_equal(near.functions.items[i].start, all.functions.items[3 * i].start);
		assert_int_equal(near.functions.items[i].end, all.functions.items[3 * i].end);
	}
}

RUN_TESTS(T(the_index_gives_the_records_that_a_whole_read_does),
	  T(merged_layers_show_the_topmost_rule_at_each_address),
	  T(rows_follow_the_program_in_either_section),
	  T(a_broken_program_costs_only_the_rest_of_its_function),
	  T(an_undefined_return_address_is_the_root), T(expressions_become_rules),
	  T(code_without_cfi_needs_a_balanced_stack),
	  T(the_daemon_refuses_a_table_that_makes_no_sense))
