#include "symbolize/runtimes/machine.h"

#include <Zydis/Zydis.h>

uint64_t machine_call_target(struct cursor code, uint64_t address)
{
	return cursor_u8(&code) == 0xe8 ? address + 5 + cursor_int(&code, 4) : 0;
}

bool machine_read_nested_bit(struct cursor function, struct nested_bit *ret)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	struct nested_bit found = {};
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (cursor_left(&function) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, function.position,
						   cursor_left(&function), &decoded, operands))) {
		const ZydisDecodedOperand *from = &operands[1];

		cursor_bytes(&function, decoded.length);
		if (decoded.operand_count_visible != 2)
			continue;
		if (from->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			found.pointer = found.flags;
			found.flags = from->mem.disp.value;
		} else if (decoded.mnemonic == ZYDIS_MNEMONIC_SHR &&
			   from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			found.bit = from->imm.value.u;
			*ret = found;
			return true;
		}
	}
	return false;
}

struct known {
	uint64_t value;
	bool is_known;
};

struct machine {
	struct known registers[16];
	uint64_t next; /* the address of the next instruction */
	const struct loaded_words *got;
	struct store_vector *stores;
};

/* NULL unless it is a general register, or a part of one. */
static struct known *register_of(struct machine *machine, ZydisRegister name)
{
	name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15 ?
		       &machine->registers[name - ZYDIS_REGISTER_RAX] :
		       NULL;
}

static struct known address_of(struct machine *machine, const ZydisDecodedOperand *operand)
{
	const struct known *base = register_of(machine, operand->mem.base);
	struct known address = { .value = machine->next, .is_known = true };

	if (operand->mem.base != ZYDIS_REGISTER_RIP)
		address = base ? *base : (struct known){};
	address.value += operand->mem.disp.value;
	address.is_known &= operand->mem.index == ZYDIS_REGISTER_NONE;
	return address;
}

/* What the instruction writes to its first operand. */
static struct known result_of(struct machine *machine, const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *operands)
{
	const ZydisDecodedOperand *from = &operands[1];
	bool is_register = from->type == ZYDIS_OPERAND_TYPE_REGISTER;
	struct known address;

	if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA)
		return address_of(machine, from);
	if (decoded->mnemonic == ZYDIS_MNEMONIC_XOR)
		return (struct known){ .is_known = is_register && operands[0].type == from->type &&
						   operands[0].reg.value == from->reg.value };
	if (decoded->mnemonic != ZYDIS_MNEMONIC_MOV || operands[0].size < 32)
		return (struct known){};
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct known){ .value = from->imm.value.u, .is_known = true };
	if (is_register)
		return *(register_of(machine, from->reg.value) ?: &(struct known){});
	address = address_of(machine, from);
	address.value = (address.value - machine->got->address) / 8;
	if (!address.is_known || address.value >= machine->got->words.count)
		return (struct known){};
	return (struct known){ .value = machine->got->words.items[address.value],
			       .is_known = true };
}

static void operand_write(struct machine *machine, const ZydisDecodedOperand *operand,
			  struct known value)
{
	struct known *target, address;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		target = register_of(machine, operand->reg.value);
		if (operand->size == 32)
			value.value = (uint32_t)value.value;
		if (target)
			*target = value;
		return;
	}
	address = address_of(machine, operand);
	for (uint32_t at = 0; address.is_known && at < operand->size / 8U; at += 8)
		vector_push(machine->stores, (struct store){ .address = address.value + at,
							     .value = value.value,
							     .size = MIN(operand->size / 8, 8),
							     .is_known = value.is_known });
}

void machine_list_stores(const struct elf_file *file, uint64_t address,
			 const struct loaded_words *got, struct store_vector *ret)
{
	/* By their numbers in an instruction: rbx, rsp, rbp and r12 to r15. */
	const uint32_t kept_by_calls = 0xf038;
	struct machine machine = { .next = address, .got = got, .stores = ret };
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	struct cursor code = elf_memory_at(file, address);
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t count = 0; count < MAX_FOLLOWED_INSTRUCTIONS && cursor_left(&code); count++) {
		struct known result = {};

		if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.position,
							 cursor_left(&code), &decoded, operands)) ||
		    decoded.mnemonic == ZYDIS_MNEMONIC_RET ||
		    decoded.mnemonic == ZYDIS_MNEMONIC_JMP)
			return;
		cursor_bytes(&code, decoded.length);
		machine.next += decoded.length;
		if (decoded.operand_count_visible == 2)
			result = result_of(&machine, &decoded, operands);
		for (size_t i = 0; i < decoded.operand_count; i++)
			if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				operand_write(&machine, &operands[i],
					      i ? (struct known){} : result);
		for (size_t i = 0; decoded.mnemonic == ZYDIS_MNEMONIC_CALL && i < 16; i++)
			machine.registers[i].is_known &= kept_by_calls >> i & 1;
	}
}
