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
