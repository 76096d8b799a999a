/* The encodings are those of the Arm Architecture Reference Manual, chapter C4. */
#include "symbolize/unwind/instruction.h"

#define SYSCALL_REGISTER 8
#define NOP 0xd503201f

const struct instruction_set instruction_set = {
	.alignment = 4,
	.function_alignment = 4,
	.clone = 220,
	.sigreturn = 139,
	.exit = 93,
	.go_old_sp = 2,
};

static uint32_t field(uint32_t word, unsigned int low, unsigned int width)
{
	return word >> low & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned int low, unsigned int width)
{
	return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static enum operand_base base_of(uint32_t number)
{
	if (number == ARCH_SP)
		return BASE_SP;
	return number == ARCH_FP ? BASE_FP : BASE_OTHER;
}

static enum followed followed_of(uint32_t number)
{
	if (number == ARCH_LR)
		return FOLLOWED_LR;
	if (number == ARCH_FP)
		return FOLLOWED_FP;
	return number == ARCH_AUX ? FOLLOWED_AUX : FOLLOWED_COUNT;
}

/* For a field in which 31 is the zero register. */
static void overwrite(struct instruction *ret, uint32_t number)
{
	if (followed_of(number) != FOLLOWED_COUNT)
		ret->written[followed_of(number)] = true;
}

/* For a field in which 31 is the stack pointer. */
static void assign(struct instruction *ret, uint32_t number, struct operand value)
{
	overwrite(ret, number);
	if (number == ARCH_SP)
		ret->sp = value;
	else if (number == ARCH_FP)
		ret->fp = value;
}

static void transfer(struct instruction *ret, uint32_t number, bool whole, struct operand memory)
{
	if (!ret->stores)
		overwrite(ret, number);
	if (whole && followed_of(number) != FOLLOWED_COUNT)
		(ret->stores ? ret->stored : ret->loaded)[followed_of(number)] = memory;
}

/* @mode is 1 to add @offset to the base after the access, 3 before it, and else not at all. */
static void address_by_mode(struct instruction *ret, uint32_t word, uint32_t mode, int64_t offset)
{
	uint32_t base = field(word, 5, 5);

	ret->memory = (struct operand){ base_of(base), mode == 1 ? 0 : offset };
	if (mode & 1)
		assign(ret, base, (struct operand){ base_of(base), offset });
}

static void decode_memory(uint32_t word, struct instruction *ret)
{
	uint32_t size = field(word, 30, 2), first = field(word, 0, 5);
	bool is_vector = field(word, 26, 1);

	if ((word & 0x38000000) == 0x28000000) { /* a pair */
		int64_t width = 4L << (is_vector ? size : size / 2);

		ret->stores = !field(word, 22, 1);
		address_by_mode(ret, word, field(word, 23, 2), signed_field(word, 15, 7) * width);
		if (is_vector)
			return;
		transfer(ret, first, size == 2, ret->memory);
		transfer(ret, field(word, 10, 5), size == 2,
			 (struct operand){ ret->memory.base, ret->memory.offset + width });
		return;
	}
	ret->stores = !field(word, 22, is_vector ? 1 : 2);
	if ((word & 0x3b000000) == 0x39000000) /* an unsigned offset */
		address_by_mode(ret, word, 0, (int64_t)field(word, 10, 12) << size);
	else if ((word & 0x3b200000) == 0x38000000) /* a signed one */
		address_by_mode(ret, word, field(word, 10, 2), signed_field(word, 12, 9));
	else
		ret->memory.base = BASE_OTHER;
	if (!is_vector)
		transfer(ret, first, size == 3, ret->memory);
}

static void decode_immediate(uint32_t word, struct instruction *ret)
{
	uint32_t to = field(word, 0, 5);

	if ((word & 0xbf800000) == 0x91000000) { /* add, sub */
		int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);

		assign(ret, to,
		       (struct operand){ base_of(field(word, 5, 5)),
					 field(word, 30, 1) ? -amount : amount });
	} else if ((word & 0x1f800000) == 0x12000000 &&
		   field(word, 29, 2) != 3) { /* and, orr, eor */
		assign(ret, to, (struct operand){ BASE_OTHER, 0 });
	} else if ((word & 0x7fe0001f) == (0x52800000 | SYSCALL_REGISTER)) { /* movz */
		ret->sets_syscall = true;
		ret->syscall = field(word, 5, 16);
	} else {
		overwrite(ret, to);
	}
}

static void decode_control(uint32_t word, uint64_t address, struct instruction *ret)
{
	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		ret->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		ret->target = address + 4 * signed_field(word, 0, 26);
	} else if ((word & 0x7e000000) == 0x34000000) { /* cbz, cbnz */
		ret->flow = FLOW_BRANCH;
		ret->target = address + 4 * signed_field(word, 5, 19);
		ret->when_zero = field(word, 24, 1) ? -1 : 1;
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		ret->flow = FLOW_BRANCH;
		ret->target = address + 4 * signed_field(word, 5, 14);
	} else if ((word & 0xff000000) == 0x54000000) { /* b.cond */
		ret->flow = FLOW_BRANCH;
		ret->target = address + 4 * signed_field(word, 5, 19);
		ret->when_zero = (int8_t)((field(word, 0, 4) == 0) - (field(word, 0, 4) == 1));
	} else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret, and their signed forms */
		static const enum flow flows[] = { FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT,
						   FLOW_RETURN, FLOW_HALT };

		ret->flow = flows[field(word, 21, 2)];
	} else if ((word & 0xff000000) == 0xd4000000) { /* svc, brk */
		ret->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_SYSCALL : FLOW_HALT;
	} else if ((word & 0xfff00000) == 0xd5300000) { /* mrs */
		overwrite(ret, field(word, 0, 5));
	}
	ret->written[FOLLOWED_LR] |= instruction_calls(ret);
}

bool code_is_prologue(struct cursor code)
{
	uint32_t word = cursor_u32(&code);

	if (word == 0xd503233f || word == 0xd503245f) /* paciasp, bti c */
		word = cursor_u32(&code);
	if ((word & 0xff8003ff) == 0xd10003ff) /* sub sp, sp, #n; stp x29, x30, [sp, #m] */
		return (cursor_u32(&code) & 0xffc07fff) == 0xa9007bfd;
	return (word & 0xffe07fff) == 0xa9a07bfd; /* stp x29, x30, [sp, #-n]! */
}

bool instruction_decode(struct cursor code, uint64_t address, struct instruction *ret)
{
	uint32_t word = cursor_u32(&code), group = field(word, 25, 4);

	if (code.failed || address % 4)
		return false;
	*ret = (struct instruction){ .length = 4, .is_padding = word == NOP || !word };
	if (word >> 16 == 0) /* udf */
		ret->flow = FLOW_HALT;
	else if ((group & 14) == 8)
		decode_immediate(word, ret);
	else if ((group & 14) == 10)
		decode_control(word, address, ret);
	else if ((group & 5) == 4)
		decode_memory(word, ret);
	else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0xffa0f800) == 0x04205000)
		/* add or sub of an extended register; addvl, addpl */
		assign(ret, field(word, 0, 5), (struct operand){ BASE_OTHER, 0 });
	else if ((group & 7) == 5)
		overwrite(ret, field(word, 0, 5));
	return true;
}
