/*
 * compare_cfi FILE...: for each address range that libdw finds CFI for, takes one step with our
 * rule and one with libdw's, from the same made-up registers and memory, and compares the callers.
 * Prints a line for each file: rows, those that we cannot express, those that disagree, and the
 * path.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "symbolize/unwind/corrections.h"
#include "symbolize/unwind/table.h"
#include "tests/support/loaded.h"

#define MAX_SHOWN 10

struct unwind_env;

/* Each word differs from every other, and could be an address. */
static uint64_t memory_at(uint64_t address)
{
	return 0x100000 + ((address * 0x9e3779b97f4a7c15 >> 20) & ~15UL);
}

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	(void)env;
	*ret = memory_at(address);
	return STOP_NONE;
}

#include "bpf/unwind/unwind.h"

struct reference {
	Dwarf_Frame *frame;
	uint64_t pc;
	uint64_t cfa;
	bool failed;
	bool used_pc;
};

struct tally {
	uint64_t rows, unsupported, wrong;
};

static uint64_t register_value(struct reference *reference, uint64_t number)
{
	reference->used_pc |= number == ARCH_REGISTERS;
	reference->failed |= number > ARCH_REGISTERS;
	return number == ARCH_REGISTERS ? reference->pc : memory_at(number + 1);
}

static uint64_t apply(struct reference *reference, uint8_t atom, uint64_t a, uint64_t b)
{
	switch (atom) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_shl:
		return a << b % 64;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	default:
		reference->failed = true;
		return 0;
	}
}

/* With @is_location the result is an address to read, unless the expression says otherwise. */
static uint64_t evaluate(struct reference *reference, const Dwarf_Op *ops, size_t count,
			 bool is_location)
{
	uint64_t stack[64] = {}, *top = stack + 2;

	for (const Dwarf_Op *op = ops; op < ops + count && top > stack && top < stack + 63; op++) {
		if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
			*++top = op->atom - DW_OP_lit0;
		else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
			*++top = register_value(reference, op->atom - DW_OP_breg0) + op->number;
		else if (op->atom == DW_OP_bregx)
			*++top = register_value(reference, op->number) + op->number2;
		else if (op->atom == DW_OP_regx)
			return register_value(reference, op->number);
		else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
			*++top = op->number;
		else if (op->atom == DW_OP_call_frame_cfa)
			*++top = reference->cfa;
		else if (op->atom == DW_OP_plus_uconst)
			*top += op->number;
		else if (op->atom == DW_OP_deref)
			*top = memory_at(*top);
		else if (op->atom == DW_OP_drop)
			top--;
		else if (op->atom == DW_OP_stack_value)
			return *top;
		else
			top--, *top = apply(reference, op->atom, top[0], top[1]);
	}
	return is_location ? memory_at(*top) : *top;
}

/* Returns false if the register has no rule, or an undefined one. */
static bool caller_register(struct reference *reference, int number, uint64_t *ret,
			    bool *is_undefined)
{
	Dwarf_Op space[3], *ops = NULL;
	size_t count = 0;

	reference->failed |=
		dwarf_frame_register(reference->frame, number, space, &ops, &count) != 0;
	*is_undefined = !count && ops;
	*ret = count ? evaluate(reference, ops, count, true) : memory_at(number + 1);
	return count != 0;
}

/* libdw's own default for a register that CFI never mentions is not the ABI's in every version. */
static bool register_agrees(struct reference *reference, struct unwind_state *state, int number,
			    bool *lost)
{
	uint64_t expected, found = 0;
	bool is_undefined;

	caller_register(reference, number, &expected, &is_undefined);
	if (unwind_register(NULL, state, number, &found)) {
		*lost |= !is_undefined;
		return true;
	}
	return found == expected;
}

enum outcome {
	AGREES,
	UNJUDGED,
	UNSUPPORTED,
	WRONG
};

static enum outcome step_compare(struct reference *reference, const struct unwind_rule *rule,
				 bool is_entry)
{
	struct unwind_state state = { .pc = reference->pc, .known = ALL_REGISTERS };
	int return_column = dwarf_frame_info(reference->frame, NULL, NULL, NULL);
	bool is_undefined, ignored, lost = false;
	uint64_t return_address, sp;
	size_t count = 0;
	Dwarf_Op *ops = NULL;
	enum stop stop;

	for (int number = 0; number < ARCH_REGISTERS; number++)
		state.registers[number] = memory_at(number + 1);
	stop = unwind_step(NULL, &state, rule);

	/* libdw refuses some CFI that the runtime's own unwinder, and ours, accept. */
	if (dwarf_frame_cfa(reference->frame, &ops, &count) && stop != STOP_UNSUPPORTED)
		return UNJUDGED;
	reference->failed = !count;
	reference->cfa = evaluate(reference, ops, count, false);
	caller_register(reference, return_column, &return_address, &is_undefined);
	if (!caller_register(reference, ARCH_SP, &sp, &ignored))
		sp = reference->cfa;
	if (stop == STOP_UNSUPPORTED || stop == STOP_LANDING)
		return UNSUPPORTED;
	if (stop == STOP_WHOLE || is_undefined)
		return stop == STOP_WHOLE && (is_undefined || is_entry) ? AGREES : WRONG;
	/* The unwinder refuses a stack pointer that no call could have had. */
	if (stop == STOP_BAD_FRAME && sp % 8)
		return AGREES;
	if (stop || reference->failed || state.pc + (rule->kind != RULE_SIGNAL) != return_address ||
	    state.registers[ARCH_SP] != sp || !register_agrees(reference, &state, ARCH_FP, &lost) ||
	    !register_agrees(reference, &state, ARCH_AUX, &lost))
		return WRONG;
	return lost ? UNSUPPORTED : AGREES;
}

/* The rule must hold at both ends of the range, and at each byte if it depends on pc. */
static enum outcome range_compare(const struct arena *arena, const struct loaded *loaded,
				  const struct code_map *corrected,
				  const struct code_segment *segment, Dwarf_Frame *frame,
				  uint64_t start, uint64_t end)
{
	enum outcome worst = AGREES;

	for (uint64_t pc = start; pc < end;) {
		struct unwind_rule rule =
			arena_rule(arena, &loaded->region, pc - segment->address + segment->offset);
		struct reference reference = { .frame = frame, .pc = pc };
		/* The function at the entry point is a root, whatever its CFI says. */
		enum outcome outcome =
			step_compare(&reference, &rule, pc - loaded->elf.header.e_entry < 4096);
		const struct code_range *range = code_map_find(corrected, pc);

		if (outcome != WRONG || !range || range->source != RULES_FROM_CODE)
			worst = MAX(worst, outcome);
		pc = reference.used_pc || pc == end - 1 ? pc + 1 : end - 1;
	}
	return worst;
}

static void segment_compare(const struct arena *arena, const struct loaded *loaded,
			    const struct code_map *corrected, const struct code_segment *segment,
			    Dwarf_CFI *cfi, struct tally *tally)
{
	for (Dwarf_Addr at = segment->address, end; at < segment->address + segment->size;
	     at = end) {
		_cleanup_(freep) Dwarf_Frame *frame = NULL;
		enum outcome outcome;

		end = at + 1;
		if (dwarf_cfi_addrframe(cfi, at, &frame))
			continue;
		dwarf_frame_info(frame, NULL, &end, NULL);
		end = MAX(end, at + 1);
		outcome = range_compare(arena, loaded, corrected, segment, frame, at,
					MIN(end, segment->address + segment->size));
		tally->rows += outcome != UNJUDGED;
		tally->unsupported += outcome == UNSUPPORTED;
		tally->wrong += outcome == WRONG;
		if (outcome > UNJUDGED && tally->wrong + tally->unsupported <= MAX_SHOWN)
			fprintf(stderr, "%s: %#lx to %#lx\n",
				outcome == WRONG ? "wrong" : "unsupported", at, end);
	}
}

static void file_compare(struct arena *arena, const char *path)
{
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct tally tally = {};
	struct loaded loaded;

	if (loaded_open(&loaded, arena, fd)) {
		Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
		Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
		_cleanup_(code_map_deinit) struct code_map corrected;

		/* On arm64 some CFI is wrong, and rules differ on purpose. single_step judges
		 * those. */
		code_map_init(&corrected, false);
		if (ARCH_HAS_LINK_REGISTER) {
			code_map_add_records(&corrected, &loaded.elf);
			corrections_apply(&corrected, &loaded.elf, 0);
		}
		for (uint32_t i = 0; cfi && i < loaded.facts.segment_count; i++)
			segment_compare(arena, &loaded, &corrected, &loaded.facts.segments[i], cfi,
					&tally);
		printf("%lu %lu %lu %s\n", tally.rows, tally.unsupported, tally.wrong, path);
		fflush(stdout);
		dwarf_cfi_end(cfi);
		elf_end(elf);
	}
	loaded_close(&loaded, arena);
}

int main(int count, char **arguments)
{
	struct arena *arena = test_arena_create(65536);

	for (int i = 1; i < count; i++)
		file_compare(arena, arguments[i]);
	test_arena_destroy(arena);
	return 0;
}
