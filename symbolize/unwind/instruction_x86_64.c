#include "symbolize/unwind/instruction.h"

#include <Zydis/Zydis.h>

#define MODE ZYDIS_MACHINE_MODE_LONG_64

const struct instruction_set instruction_set = {
	.alignment = 1,
	.function_alignment = 16,
	.clone = 56,
	.sigreturn = 15,
	.exit = 60,
	.go_old_sp = 1,
};

static enum operand_base base_of(ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_RSP)
		return BASE_SP;
	return name == ZYDIS_REGISTER_RBP ? BASE_FP : BASE_OTHER;
}

static enum followed followed_of(ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_RBP)
		return FOLLOWED_FP;
	return name == ZYDIS_REGISTER_RBX ? FOLLOWED_AUX : FOLLOWED_COUNT;
}

static uint32_t bit_of(ZydisRegister name)
{
	/* From the order of the encodings to DWARF's. */
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

	return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15 ?
		       1U << numbers[name - ZYDIS_REGISTER_RAX] :
		       0;
}

static ZydisRegister register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value :
							      ZYDIS_REGISTER_NONE;
}

static struct operand address_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return (struct operand){};
	return (struct operand){ operand->mem.index ? BASE_OTHER : base_of(operand->mem.base),
				 operand->mem.disp.value };
}

static void transfer(struct operand *slots, ZydisRegister name, struct operand memory)
{
	if (followed_of(name) != FOLLOWED_COUNT)
		slots[followed_of(name)] = memory;
}

static void assign(struct instruction *ret, ZydisRegister name, struct operand value)
{
	if (name == ZYDIS_REGISTER_RSP)
		ret->sp = value;
	else if (name == ZYDIS_REGISTER_RBP)
		ret->fp = value;
}

static void decode_flow(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *first,
			uint64_t address, struct instruction *ret)
{
	bool direct = first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && first->imm.is_relative;

	if (direct)
		ret->target = address + decoded->length + first->imm.value.s;
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		ret->flow = direct ? FLOW_CALL : FLOW_CALL_INDIRECT;
		break;
	case ZYDIS_CATEGORY_UNCOND_BR:
		ret->flow = direct ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
		break;
	case ZYDIS_CATEGORY_COND_BR:
		ret->flow = direct ? FLOW_BRANCH : FLOW_NEXT;
		ret->when_zero = (int8_t)((decoded->mnemonic == ZYDIS_MNEMONIC_JZ) -
					  (decoded->mnemonic == ZYDIS_MNEMONIC_JNZ));
		break;
	case ZYDIS_CATEGORY_RET:
		ret->flow = FLOW_RETURN;
		break;
	case ZYDIS_CATEGORY_SYSCALL:
		ret->flow = FLOW_SYSCALL;
		break;
	default:
		return;
	}
	ret->sp = (struct operand){};
}

static void decode_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
			struct instruction *ret)
{
	ret->moved_from = bit_of(register_of(from));
	ret->moved_to = bit_of(register_of(to));
	transfer(ret->stored, register_of(from), address_of(to));
	transfer(ret->loaded, register_of(to), address_of(from));
	if (register_of(from))
		assign(ret, register_of(to), (struct operand){ base_of(register_of(from)), 0 });
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    ZydisRegisterGetLargestEnclosing(MODE, register_of(to)) == ZYDIS_REGISTER_RAX) {
		ret->sets_syscall = true;
		ret->syscall = from->imm.value.s;
	}
}

static void decode_effect(const ZydisDecodedInstruction *decoded,
			  const ZydisDecodedOperand *operands, struct instruction *ret)
{
	ZydisRegister first = register_of(&operands[0]);
	int64_t sign = decoded->mnemonic == ZYDIS_MNEMONIC_SUB ? -1 : 1;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		ret->sp = (struct operand){ BASE_SP, -(decoded->operand_width / 8) };
		transfer(ret->stored, first, ret->sp);
		ret->moved_from = bit_of(first);
		ret->stores = ret->moved_from != 0;
		break;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		if (first != ZYDIS_REGISTER_RSP)
			ret->sp = (struct operand){ BASE_SP, decoded->operand_width / 8 };
		transfer(ret->loaded, first, (struct operand){ BASE_SP, 0 });
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		ret->sp = (struct operand){ BASE_FP, 8 };
		ret->loaded[FOLLOWED_FP] = (struct operand){ BASE_FP, 0 };
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			assign(ret, first,
			       (struct operand){ base_of(first), sign * operands[1].imm.value.s });
		break;
	case ZYDIS_MNEMONIC_LEA:
		assign(ret, first, address_of(&operands[1]));
		break;
	case ZYDIS_MNEMONIC_MOV:
		decode_move(&operands[0], &operands[1], ret);
		break;
	case ZYDIS_MNEMONIC_NOP:
		ret->is_padding = true;
		break;
	case ZYDIS_MNEMONIC_INT3:
		ret->is_padding = true;
		ret->flow = FLOW_HALT;
		break;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		ret->flow = FLOW_HALT;
		break;
	default:
		break;
	}
}

bool code_is_prologue(struct cursor code)
{
	uint32_t word = cursor_u32(&code);

	if (word == 0xfa1e0ff3) /* endbr64 */
		word = cursor_u32(&code);
	/* push %rbp, and either encoding of mov %rsp, %rbp */
	return word == 0xe5894855 || word == 0xec8b4855;
}

bool instruction_decode(struct cursor code, uint64_t address, struct instruction *ret)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if (!cursor_left(&code))
		return false;
	/* Linkers pad with zeros, and no compiler emits the addition that they spell. */
	if (!code.position[0] && (cursor_left(&code) == 1 || !code.position[1])) {
		*ret = (struct instruction){ .length = 1, .flow = FLOW_HALT, .is_padding = true };
		return true;
	}
	ZydisDecoderInit(&decoder, MODE, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.position, cursor_left(&code),
					       &decoded, operands)))
		return false;

	*ret = (struct instruction){ .length = decoded.length };
	for (size_t i = 0; i < decoded.operand_count; i++) {
		ZydisRegister whole =
			ZydisRegisterGetLargestEnclosing(MODE, register_of(&operands[i]));
		bool writes = operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

		if (i < decoded.operand_count_visible && address_of(&operands[i]).base) {
			ret->memory = address_of(&operands[i]);
			ret->stores = writes;
		}
		if (writes)
			ret->overwritten |= bit_of(whole);
		if (writes && whole == ZYDIS_REGISTER_RSP)
			ret->sp.base = BASE_OTHER;
		if (writes && followed_of(whole) != FOLLOWED_COUNT)
			ret->written[followed_of(whole)] = true;
	}
	if (decoded.mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.base == ZYDIS_REGISTER_RIP)
		ret->reference = address + decoded.length + operands[1].mem.disp.value;
	decode_effect(&decoded, operands, ret);
	decode_flow(&decoded, &operands[0], address, ret);
	return true;
}
