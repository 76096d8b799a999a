#include "symbolize/unwind/cfi_expression.h"

#include <dwarf.h>

#include "bpf/abi/arch.h"

#define MAX_DEPTH 8
#define MAX_OPERATIONS 64

/* rip on x86-64, and pc on arm64. */
#define PC_REGISTER ARCH_REGISTERS

struct machine {
	struct term stack[MAX_DEPTH];
	size_t depth;
	bool failed;
};

static struct term constant(uint64_t value)
{
	return (struct term){ .base = TERM_NONE, .index = TERM_NONE, .offset = value };
}

static bool is_constant(struct term term)
{
	return term.base == TERM_NONE && term.index == TERM_NONE && !term.loaded;
}

static void push(struct machine *machine, struct term term)
{
	if (machine->depth < MAX_DEPTH)
		machine->stack[machine->depth++] = term;
	else
		machine->failed = true;
}

static struct term pop(struct machine *machine)
{
	machine->failed |= !machine->depth;
	return machine->depth ? machine->stack[--machine->depth] : constant(0);
}

static struct term sum(struct machine *machine, struct term a, struct term b)
{
	if (is_constant(a) && b.loaded) {
		b.addend += a.offset;
		return b;
	}
	if (is_constant(b) && a.loaded) {
		a.addend += b.offset;
		return a;
	}
	machine->failed |= a.loaded || b.loaded || (a.base != TERM_NONE && b.base != TERM_NONE) ||
			   (a.index != TERM_NONE && b.index != TERM_NONE);
	return (struct term){ .base = a.base != TERM_NONE ? a.base : b.base,
			      .index = a.index != TERM_NONE ? a.index : b.index,
			      .offset = a.offset + b.offset };
}

static uint64_t fold(struct machine *machine, uint8_t operation, uint64_t a, uint64_t b)
{
	switch (operation) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	default:
		machine->failed = true;
		return 0;
	}
}

static void binary(struct machine *machine, uint8_t operation)
{
	struct term b = pop(machine), a = pop(machine);

	if (operation == DW_OP_plus)
		push(machine, sum(machine, a, b));
	else if (is_constant(b) && operation == DW_OP_minus)
		push(machine, sum(machine, a, constant(-b.offset)));
	else if (is_constant(b) && is_constant(a))
		push(machine, constant(fold(machine, operation, a.offset, b.offset)));
	else if (is_constant(b) && a.base >= 0 && a.index == TERM_NONE && !a.loaded &&
		 (operation == DW_OP_mul || operation == DW_OP_shl) &&
		 fold(machine, operation, 1, b.offset) == 8)
		push(machine,
		     (struct term){ .base = TERM_NONE, .index = a.base, .offset = 8 * a.offset });
	else
		machine->failed = true;
}

static void push_register(struct machine *machine, struct expression_context *context,
			  uint64_t number, struct cursor *expression)
{
	struct term term = constant(cursor_sleb(expression));

	if (number == PC_REGISTER) {
		context->used_pc = true;
		term.offset += context->pc;
	} else if (number < ARCH_REGISTERS) {
		term.base = (int)number;
	} else {
		machine->failed = true;
	}
	push(machine, term);
}

static void execute(struct machine *machine, struct expression_context *context,
		    struct cursor *expression)
{
	uint8_t operation = cursor_u8(expression);
	struct term top;

	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, constant(operation - DW_OP_lit0));
		break;
	case DW_OP_const1u ... DW_OP_const8s: {
		/* Unsigned and signed alternate, for 1, 2, 4 and 8 bytes. */
		size_t size = 1UL << (operation - DW_OP_const1u) / 2;

		push(machine, constant(operation & 1 ? (uint64_t)cursor_int(expression, size) :
						       cursor_uint(expression, size)));
		break;
	}
	case DW_OP_constu:
	case DW_OP_consts:
		push(machine, constant(cursor_leb128(expression, operation == DW_OP_consts)));
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_register(machine, context, operation - DW_OP_breg0, expression);
		break;
	case DW_OP_bregx:
		push_register(machine, context, cursor_uleb(expression), expression);
		break;
	case DW_OP_plus_uconst:
		push(machine, sum(machine, pop(machine), constant(cursor_uleb(expression))));
		break;
	case DW_OP_deref:
		top = pop(machine);
		machine->failed |= top.loaded;
		top.loaded = true;
		push(machine, top);
		break;
	case DW_OP_dup:
		top = pop(machine);
		push(machine, top);
		push(machine, top);
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_nop:
		break;
	default:
		binary(machine, operation);
	}
}

bool cfi_expression_reduce(struct cursor expression, struct expression_context *context,
			   struct term *ret)
{
	struct machine machine = {};

	if (context->starts_with_cfa)
		push(&machine, (struct term){ .base = TERM_CFA, .index = TERM_NONE });
	for (int i = 0; i < MAX_OPERATIONS && cursor_left(&expression) && !machine.failed; i++)
		execute(&machine, context, &expression);
	*ret = pop(&machine);
	return !machine.failed && !expression.failed && !cursor_left(&expression);
}
