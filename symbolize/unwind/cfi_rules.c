#include "symbolize/unwind/cfi_rules.h"

#include <dwarf.h>

#include "base/macros.h"
#include "symbolize/unwind/cfi_expression.h"

#define MAX_REMEMBERED 64
#define MAX_LANDING_FUNCTIONS 256

/* A rule that depends on pc is worked out for each byte, in a PLT of up to this size. */
#define MAX_PC_DEPENDENT_BYTES (4 * MIB)

/* arm64: whether the return address is signed. The unwinder always strips the signature. */
#define DW_CFA_NEGATE_RA_STATE 0x2d
#define DW_CFA_NEGATE_RA_STATE_WITH_PC 0x2c

/* Beside the values of enum place. */
#define PLACE_UNDEFINED PLACE_KINDS

/* The columns that a rule holds. */
enum column {
	COLUMN_RETURN,
	COLUMN_FP,
	COLUMN_AUX,
	COLUMN_SP,
	COLUMNS,
};

struct row {
	uint64_t cfa_register;
	int64_t cfa_offset;
	struct cursor cfa_expression; /* used if it has a position */
	int16_t places[COLUMNS];
	uint32_t others; /* a bit for each other register that has a rule */
};

struct interpreter {
	struct code_map *map;
	struct code_layer layer;
	const struct cfi_records *records;
	const struct cfi_common *common;
	const struct cfi_function *function;
	uint64_t pc;
	const struct ranges *parts;
	uint64_t pc_dependent_bytes;
	struct row row, initial;
	struct row remembered[MAX_REMEMBERED];
	size_t remembered_count;
};

static enum column column_of(const struct interpreter *state, uint64_t number)
{
	if (number == state->common->return_column)
		return COLUMN_RETURN;
	if (number == ARCH_FP)
		return COLUMN_FP;
	if (number == ARCH_AUX)
		return COLUMN_AUX;
	return number == ARCH_SP ? COLUMN_SP : COLUMNS;
}

static void place_set(struct interpreter *state, uint64_t number, int16_t place)
{
	enum column column = column_of(state, number);

	if (number == ARCH_RESULT && PLACE_KIND(place) == PLACE_CFA &&
	    state->map->landing_functions.count < MAX_LANDING_FUNCTIONS)
		vector_push(&state->map->landing_functions, state->function->start);
	if (column != COLUMNS)
		state->row.places[column] = place;
	else if (number < ARCH_REGISTERS && place == PLACE_SAME)
		state->row.others &= ~REGISTER_BIT(number);
	else if (number < ARCH_REGISTERS)
		state->row.others |= REGISTER_BIT(number);
}

static void place_restore(struct interpreter *state, uint64_t number)
{
	enum column column = column_of(state, number);

	if (column != COLUMNS)
		state->row.places[column] = state->initial.places[column];
	else if (number < ARCH_REGISTERS)
		place_set(state, number,
			  state->initial.others & REGISTER_BIT(number) ? PLACE_LOST : PLACE_SAME);
}

static int16_t place_in_register(uint64_t number)
{
	return (int16_t)(number < ARCH_REGISTERS ? PLACE(PLACE_REGISTER, number) : PLACE_LOST);
}

static int16_t place_of_expression(struct cursor expression, bool gives_value)
{
	struct expression_context context = { .starts_with_cfa = true };
	struct term term;

	if (!cfi_expression_reduce(expression, &context, &term) || context.used_pc ||
	    term.index != TERM_NONE || term.addend)
		return PLACE_LOST;
	if (gives_value && !term.loaded && term.base >= 0 && !term.offset)
		return place_in_register(term.base);
	if (term.loaded != gives_value)
		return PLACE_LOST;
	if (term.base == TERM_CFA)
		return place_at(PLACE_CFA, (int64_t)term.offset);
	if (term.base == ARCH_SP || term.base == ARCH_FP)
		return place_at(term.base == ARCH_SP ? PLACE_SP : PLACE_FP, (int64_t)term.offset);
	return PLACE_LOST;
}

static bool rule_set_cfa(struct unwind_rule *rule, struct term cfa)
{
	if (cfa.base < 0 || (int64_t)cfa.offset != (int32_t)cfa.offset ||
	    (int64_t)cfa.addend != (int16_t)cfa.addend || (cfa.index != TERM_NONE && !cfa.loaded))
		return false;
	rule->kind = cfa.loaded ? RULE_CFA_LOAD : RULE_CFA;
	rule->base = cfa.base;
	rule->offset = (int32_t)cfa.offset;
	rule->addend = (int16_t)cfa.addend;
	if (cfa.index != TERM_NONE) {
		rule->kind = RULE_CFA_INDEXED;
		rule->index = cfa.index;
	}
	return true;
}

/*
 * longjmp and setcontext give the stack pointer a rule of its own, and make the CFA a buffer of
 * saved registers. A rule's CFA is the caller's stack pointer, so places are rebased on the buffer.
 */
static bool rule_move_cfa_to_sp(struct unwind_rule *rule, int16_t sp)
{
	int16_t *places[] = { &rule->return_address, &rule->fp, &rule->aux };

	if (rule->kind != RULE_CFA)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (PLACE_KIND(*places[i]) == PLACE_CFA)
			*places[i] = place_at(PLACE_INDEX, rule->offset + PLACE_BYTES(*places[i]));
	rule->index = rule->base;
	if (PLACE_KIND(sp) == PLACE_REGISTER)
		return rule_set_cfa(rule,
				    (struct term){ .base = PLACE_NUMBER(sp), .index = TERM_NONE });
	return PLACE_KIND(sp) == PLACE_CFA &&
	       rule_set_cfa(rule, (struct term){
					  .base = rule->base,
					  .index = TERM_NONE,
					  .loaded = true,
					  .offset = rule->offset + PLACE_BYTES(sp),
				  });
}

static int16_t defined(int16_t place)
{
	return (int16_t)(place == PLACE_UNDEFINED ? PLACE_LOST : place);
}

static struct unwind_rule row_rule(const struct interpreter *state,
				   struct expression_context *context)
{
	const struct row *row = &state->row;
	struct term cfa = { .base = TERM_NONE, .index = TERM_NONE, .offset = row->cfa_offset };
	int16_t sp = row->places[COLUMN_SP];
	struct unwind_rule rule = {
		.flags = row->others ? 0 : RULE_KEEPS_REGISTERS,
		.return_address = row->places[COLUMN_RETURN],
		.fp = defined(row->places[COLUMN_FP]),
		.aux = defined(row->places[COLUMN_AUX]),
	};

	if (rule.return_address == PLACE_UNDEFINED)
		return RULE_STOPPING(STOP_WHOLE);
	if (rule.return_address == PLACE_SAME)
		rule.return_address = place_in_register(state->common->return_column);

	if (row->cfa_expression.position) {
		if (!cfi_expression_reduce(row->cfa_expression, context, &cfa))
			return RULE_STOPPING(STOP_UNSUPPORTED);
	} else if (row->cfa_register < ARCH_REGISTERS) {
		cfa.base = (int)row->cfa_register;
	}
	if (state->common->is_signal_frame &&
	    rule.return_address == place_at(PLACE_SP, ARCH_SIGNAL_PC))
		return (struct unwind_rule){ .kind = RULE_SIGNAL };
	if (!rule_set_cfa(&rule, cfa) || (sp != PLACE_SAME && !rule_move_cfa_to_sp(&rule, sp)) ||
	    rule.return_address == PLACE_LOST)
		return RULE_STOPPING(STOP_UNSUPPORTED);
	return rule;
}

static void emit(struct interpreter *state, uint64_t end, struct unwind_rule rule)
{
	code_layer_add(state->map, &state->layer,
		       (struct code_range){ .start = state->pc,
					    .end = end,
					    .function = state->function->start,
					    .source = state->records->is_eh_frame ?
							      RULES_FROM_EH_FRAME :
							      RULES_FROM_DEBUG_FRAME },
		       rule);
	state->pc = end;
}

/* The first address from @pc on whose rule is wanted. */
static uint64_t wanted_next(const struct ranges *parts, uint64_t pc)
{
	size_t index = parts ? vector_upper_bound(parts, end, pc) : 0;

	return !parts ? pc : index < parts->count ? MAX(parts->items[index].first, pc) : UINT64_MAX;
}

/* Ends the current row at @end. */
static bool advance_to(struct interpreter *state, uint64_t end)
{
	if (end < state->pc)
		return false;
	end = MIN(end, state->function->end);
	while (state->pc < end) {
		struct expression_context context = { .pc = state->pc };
		struct unwind_rule rule = row_rule(state, &context);

		if (context.used_pc && wanted_next(state->parts, state->pc) > state->pc) {
			emit(state, MIN(wanted_next(state->parts, state->pc), end),
			     RULE_STOPPING(STOP_UNSUPPORTED));
			continue;
		}
		if (context.used_pc && ++state->pc_dependent_bytes > MAX_PC_DEPENDENT_BYTES)
			return false;
		emit(state, context.used_pc ? state->pc + 1 : end, rule);
	}
	return true;
}

static bool advance_by(struct interpreter *state, uint64_t delta)
{
	return advance_to(state, state->pc + delta * state->common->code_alignment);
}

static int64_t scaled(const struct interpreter *state, uint64_t factor)
{
	return (int64_t)(factor * state->common->data_alignment);
}

static struct cursor block(struct cursor *program)
{
	return cursor_slice(program, cursor_uleb(program));
}

/* The instructions whose first operand is a register that gets a rule. */
static bool execute_register(struct interpreter *state, uint8_t opcode, struct cursor *program)
{
	uint64_t number = cursor_uleb(program), factor;
	int16_t place;

	switch (opcode) {
	case DW_CFA_restore_extended:
		place_restore(state, number);
		return true;
	case DW_CFA_undefined:
		place = PLACE_UNDEFINED;
		break;
	case DW_CFA_same_value:
		place = PLACE_SAME;
		break;
	case DW_CFA_register:
		place = place_in_register(cursor_uleb(program));
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		factor = cursor_leb128(program, opcode == DW_CFA_offset_extended_sf);
		place = place_at(PLACE_CFA, scaled(state, factor));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		place = place_at(PLACE_CFA, scaled(state, -cursor_uleb(program)));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		factor = cursor_leb128(program, opcode == DW_CFA_val_offset_sf);
		place = number == ARCH_SP && !factor ? PLACE_SAME : PLACE_LOST;
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		place = place_of_expression(block(program), opcode == DW_CFA_val_expression);
		break;
	default:
		return false;
	}
	place_set(state, number, place);
	return true;
}

static bool execute(struct interpreter *state, struct cursor *program)
{
	uint8_t opcode = cursor_u8(program), operand = opcode & 0x3f;
	struct row *row = &state->row;

	switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
	case DW_CFA_advance_loc:
		return advance_by(state, operand);
	case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
		return advance_by(state,
				  cursor_uint(program, 1UL << (opcode - DW_CFA_advance_loc1)));
	case DW_CFA_set_loc:
		return advance_to(state, cfi_read_pointer(&state->records->section, program,
							  state->common->pointer_encoding));
	case DW_CFA_offset:
		place_set(state, operand, place_at(PLACE_CFA, scaled(state, cursor_uleb(program))));
		return true;
	case DW_CFA_restore:
		place_restore(state, operand);
		return true;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		row->cfa_register = cursor_uleb(program);
		row->cfa_expression = (struct cursor){};
		if (opcode == DW_CFA_def_cfa)
			row->cfa_offset = (int64_t)cursor_uleb(program);
		else if (opcode == DW_CFA_def_cfa_sf)
			row->cfa_offset = scaled(state, cursor_sleb(program));
		return true;
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = (int64_t)cursor_uleb(program);
		return true;
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = scaled(state, cursor_sleb(program));
		return true;
	case DW_CFA_def_cfa_expression:
		row->cfa_expression = block(program);
		return true;
	case DW_CFA_remember_state:
		if (state->remembered_count == MAX_REMEMBERED)
			return false;
		state->remembered[state->remembered_count++] = *row;
		return true;
	case DW_CFA_restore_state:
		if (!state->remembered_count)
			return false;
		*row = state->remembered[--state->remembered_count];
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb(program);
		return true;
	case DW_CFA_NEGATE_RA_STATE:
	case DW_CFA_NEGATE_RA_STATE_WITH_PC:
		return ARCH_HAS_LINK_REGISTER;
	case DW_CFA_nop:
		return true;
	default:
		return execute_register(state, opcode, program);
	}
}

static bool run(struct interpreter *state, struct cursor program)
{
	while (cursor_left(&program))
		if (!execute(state, &program))
			return false;
	return !program.failed;
}

static bool function_run(struct interpreter *state)
{
	state->row = state->initial = (struct row){ .cfa_register = UINT64_MAX };
	state->remembered_count = 0;
	if (!run(state, state->common->program))
		return false;
	state->initial = state->row;
	return run(state, state->function->program) && advance_to(state, state->function->end);
}

void cfi_rules_add(struct code_map *map, const struct cfi_records *records,
		   const struct ranges *parts)
{
	struct interpreter state = { .map = map, .records = records, .parts = parts };

	vector_foreach(function, &records->functions) {
		state.function = function;
		state.common = &records->commons.items[function->common];
		state.pc = function->start;
		if (map->bounds_only || !function_run(&state))
			emit(&state, function->end, RULE_STOPPING(STOP_UNSUPPORTED));
	}
	code_map_merge(map, &state.layer, LAYER_BELOW);
}
